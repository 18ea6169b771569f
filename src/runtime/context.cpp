#include <algorithm>
#include <utility>

#include "base/failure.h"
#include "cuda/runtime/nvtx.h"
#include "engine/accounting.h"
#include "engine/views.h"
#include "runtime/loaded.h"
#include "tare/arena.h"

namespace tare {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
constexpr uintptr_t kPortAlignment = 16;

bool is_aligned(const void* address, uintptr_t alignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

// "1..8x3x224x224", as --shape takes it.
std::string range_text(const Port& port) {
  std::string range;
  for (size_t axis = 0; axis < port.max.size(); ++axis) {
    if (axis > 0) range += "x";
    if (port.min[axis] != port.max[axis]) range += fmt::format("{}..", port.min[axis]);
    range += std::to_string(port.max[axis]);
  }
  return range.empty() ? "scalar" : range;
}

void check_arena(std::span<std::byte> arena, int64_t needed) {
  if (std::ssize(arena) < needed) {
    fail(kInvalid, "the arena has {} bytes, and the engine needs {}", arena.size(), needed);
  }
  if (!is_aligned(arena.data(), Engine::kAlignment)) {
    fail(kInvalid, "the arena must be aligned to {} bytes", int64_t{Engine::kAlignment});
  }
}

}  // namespace

// Ports are numbered with the inputs first.
struct Context::Impl {
  enum class Side : uint8_t { kInput, kOutput, kEither };

  struct Slot {
    const Port* port = nullptr;
    const Shape* shape = nullptr;
    Dims dims = {};            // at present
    std::vector<int> symbols;  // behind each axis of an input, or -1
    std::byte* own = nullptr;
    Dims counted = dims;  // what the latest run found
  };

  Impl(std::shared_ptr<Engine::Impl> loaded, const ContextOptions& options)
      : engine(std::move(loaded)),
        input_count(engine->inputs.size()),
        symbols(top_of_range(engine->program())),
        decided(symbols),
        setters(symbols.size()),
        lengths(engine->program().state_lengths.size()) {
    add_slots(engine->inputs, engine->program().inputs);
    add_slots(engine->outputs, engine->program().outputs);
    allocate(options);
    frame.symbols = symbols;
    frame.decided = decided;
    frame.inputs = std::span(addresses).first(input_count);
    frame.outputs = std::span(addresses).subspan(input_count);
    executor = engine->machine->make_executor();
    executor->prepare(frame);
    find_fixed_state();
    if (const int64_t bytes = engine->program().state_bytes) executor->clear(frame.state, bytes);
  }

  // What grows is emptied by its length alone. A cache may be gigabytes.
  void find_fixed_state() {
    const Program& program = engine->program();
    std::vector<bool> grows(program.buffers.size());
    for (const StateLength& length : program.state_lengths) {
      for (const Step& step : program.steps) {
        for (const View& view : step.views) {
          if (std::count(view.shape.begin(), view.shape.end(), length.after) > 0)
            grows[view.buffer] = true;
        }
      }
    }
    for (size_t i = 0; i < program.buffers.size(); ++i) {
      if (program.buffers[i].space == Space::kState && !grows[i])
        fixed_state.push_back(&program.buffers[i]);
    }
  }

  void reset() {
    for (const Buffer* buffer : fixed_state)
      executor->clear(frame.state + buffer->offset, buffer->bytes);
    std::fill(lengths.begin(), lengths.end(), 0);
  }

  void add_slots(const std::vector<Port>& ports, const std::vector<Program::Port>& planned) {
    for (size_t i = 0; i < ports.size(); ++i) {
      Slot& slot = slots.emplace_back(Slot{&ports[i], &planned[i].shape, ports[i].max});
      for (const Dim& extent : planned[i].shape) {
        const Dim::Parts parts = extent.parts();
        const bool is_symbol = parts.kind == Dim::Kind::kSymbol;
        slot.symbols.push_back(is_symbol ? static_cast<int>(parts.value) : -1);
      }
    }
  }

  // One block for everything, since a GPU's driver rounds each one up to megabytes.
  void allocate(const ContextOptions& options) {
    const Program& program = engine->program();
    const bool own_arena = options.arena.empty();
    if (!own_arena) check_arena(options.arena, program.arena_bytes);
    const int64_t arena = own_arena ? round_up(program.arena_bytes, Engine::kAlignment) : 0;
    const int64_t state = round_up(program.state_bytes, Engine::kAlignment);
    const int64_t bytes = arena + state + (options.own_buffers ? io_bytes(program) : 0);
    check_room_for_context(*engine, bytes);
    if (bytes > 0) memory = engine->machine->allocate(bytes);

    frame.arena = own_arena ? memory.get() : options.arena.data();
    frame.state = memory.get() + arena;
    std::byte* next = frame.state + state;
    for (Slot& slot : slots) {
      if (options.own_buffers) {
        slot.own = next;
        next += round_up(slot.port->bytes, Engine::kAlignment);
      }
      addresses.push_back(slot.own);
    }
  }

  static Impl& of(Context& context) { return *context.impl_; }

  void move_arena(std::span<std::byte> arena) {
    check_arena(arena, engine->program().arena_bytes);
    if (std::exchange(frame.arena, arena.data()) == arena.data()) return;
    frame_changed = true;
    // A GPU's recorded copies of streamed weights hold their addresses.
    if (engine->program().streamed_bytes > 0) executor = engine->machine->make_executor();
    executor->prepare(frame);
  }

  size_t find(std::string_view name, Side side) const {
    const size_t begin = side == Side::kOutput ? input_count : 0;
    const size_t end = side == Side::kInput ? input_count : slots.size();
    for (size_t i = begin; i < end; ++i) {
      if (slots[i].port->name == name) return i;
    }
    std::string names;
    for (size_t i = begin; i < end; ++i) {
      names += fmt::format("{}'{}'", i == begin ? "" : ", ", slots[i].port->name);
    }
    fail(kInvalid, "the engine has no {} called '{}'; it has {}",
         side == Side::kInput    ? "input"
         : side == Side::kOutput ? "output"
                                 : "input or output",
         name, names.empty() ? "none" : names);
  }

  void set_shape(Slot& slot, std::span<const int64_t> dims) {
    const Port& port = *slot.port;
    bool fits = dims.size() == port.max.size();
    for (size_t axis = 0; fits && axis < dims.size(); ++axis) {
      fits = dims[axis] >= port.min[axis] && dims[axis] <= port.max[axis];
    }
    if (!fits) {
      fail(
          kInvalid,
          "input '{}' takes the shape {}, not {}. For other shapes, build the engine with --shape.",
          port.name, range_text(port), text(dims));
    }
    if (lengths.empty() && std::equal(dims.begin(), dims.end(), slot.dims.begin())) return;
    std::copy(dims.begin(), dims.end(), slot.dims.begin());
    shapes_changed = true;
  }

  // Inputs are given their shapes one at a time, so only here must they agree.
  void take_symbols_from_inputs() {
    std::fill(setters.begin(), setters.end(), nullptr);
    for (const Slot& slot : std::span(slots).first(input_count)) {
      for (size_t axis = 0; axis < slot.dims.size(); ++axis) {
        const int symbol = slot.symbols[axis];
        if (symbol < 0) continue;
        if (setters[symbol] != nullptr && symbols[symbol] != slot.dims[axis]) {
          fail("'{}' is {} in input '{}' but {} in input '{}'; they must be the same",
               engine->program().symbols[symbol].name, symbols[symbol], setters[symbol]->name,
               slot.dims[axis], slot.port->name);
        }
        symbols[symbol] = slot.dims[axis];
        setters[symbol] = slot.port;
      }
    }
  }

  void take_symbols_from_state() {
    const Program& program = engine->program();
    for (size_t i = 0; i < lengths.size(); ++i) {
      const StateLength& length = program.state_lengths[i];
      const Symbol& symbol = program.symbols[length.symbol];
      int64_t& value = symbols[length.symbol];
      const int64_t wanted = value + lengths[i] - length.before.at(symbols);
      if (wanted < symbol.min || wanted > symbol.max) {
        fail(
            "the state holds {} positions, and this run would make '{}' {}, past its limit of {}. "
            "Reset the state, or build the engine with a larger --context.",
            lengths[i], symbol.name, wanted, symbol.max);
      }
      if (setters[length.symbol] != nullptr && value != wanted) {
        fail(kInvalid, "'{}' is {} in input '{}', but with {} positions in the state it must be {}",
             symbol.name, value, setters[length.symbol]->name, lengths[i], wanted);
      }
      value = wanted;
    }
  }

  void settle_shapes() {
    if (!shapes_changed) return;
    frame_changed = true;
    has_run = false;
    take_symbols_from_inputs();
    take_symbols_from_state();
    check_views(engine->program(), symbols);
    for (Slot& slot : std::span(slots).subspan(input_count)) {
      for (size_t axis = 0; axis < slot.dims.size(); ++axis) {
        slot.dims[axis] = (*slot.shape)[axis].at(symbols);
      }
    }
    shapes_changed = false;
  }

  const Dims& dims(size_t port) {
    if (port >= input_count) settle_shapes();
    return slots[port].dims;
  }

  // As dims(), but with an extent that depends on the data as the latest run found it.
  const Dims& true_dims(size_t port) {
    const Dims& bound = dims(port);
    if (port < input_count || !has_run) return bound;
    const Program::Port& planned = engine->program().outputs[port - input_count];
    Dims& counted = slots[port].counted;
    for (size_t axis = 0; axis < bound.size(); ++axis) {
      const Dim& extent = planned.shape[axis];
      counted[axis] = extent.depends_on_data() ? extent.at(decided) : bound[axis];
    }
    if (planned.count < 0) return counted;
    int64_t count = 0;
    executor->download(std::as_writable_bytes(std::span(&count, 1)),
                       address(input_count + planned.count));
    counted[planned.counted_axis] = std::clamp<int64_t>(count, 0, bound[planned.counted_axis]);
    return counted;
  }

  int64_t bytes(size_t port) { return element_count(dims(port)) * size_of(slots[port].port->type); }

  std::byte* address(size_t port) {
    if (addresses[port] == nullptr && bytes(port) > 0) {
      fail(kInvalid, "'{}' has no memory: bind() some, or make the context with own_buffers",
           slots[port].port->name);
    }
    return addresses[port];
  }

  std::byte* address_of_part(size_t port, int64_t offset, size_t count) {
    if (offset < 0 || offset > bytes(port) || std::cmp_greater(count, bytes(port) - offset)) {
      fail(kInvalid, "{} bytes from {} do not fit in '{}', which as {} {} has {}", count, offset,
           slots[port].port->name, name_of(slots[port].port->type), text(dims(port)), bytes(port));
    }
    return address(port) + offset;
  }

  // The file is checked afterwards too, so that no result from other weights is handed out.
  template <class Launch>
  void launch(Launch on_executor) {
    engine->watch.check(engine->file);
    shapes_changed |= !lengths.empty();
    settle_shapes();
    if (frame_changed || !all_bound) {
      for (size_t port = 0; port < slots.size(); ++port) address(port);
      all_bound = true;
    }
    if (frame_changed) executor->prepare(frame);
    frame_changed = false;
    has_run = false;
    on_executor(*executor);
    has_run = true;
    for (size_t i = 0; i < lengths.size(); ++i) {
      lengths[i] = engine->program().state_lengths[i].after.at(symbols);
    }
    engine->watch.check(engine->file);
  }

  std::shared_ptr<Engine::Impl> engine;
  size_t input_count;
  std::vector<Slot> slots;
  std::vector<std::byte*> addresses;
  std::vector<int64_t> symbols;
  std::vector<int64_t> decided;      // the symbols as the latest run left them
  std::vector<const Port*> setters;  // the input that gave each symbol its value
  std::vector<int64_t> lengths;      // by Program::state_lengths
  std::vector<const Buffer*> fixed_state;
  std::shared_ptr<std::byte> memory;
  RunFrame frame;
  bool shapes_changed = false;
  bool frame_changed = false;
  bool all_bound = false;
  bool has_run = false;                // at these shapes
  std::unique_ptr<Executor> executor;  // last, as it uses all of the above until it has gone
};

Result<Context> Engine::create_context(const ContextOptions& options) const {
  const cuda::NvtxRange range("create context");
  return guarded([&] {
    return at_place(impl_->path,
                    [&] { return Context(std::make_unique<Context::Impl>(impl_, options)); });
  });
}

Context::Context(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

Status Context::set_shape(std::string_view input, std::span<const int64_t> dims) {
  return guarded(
      [&] { impl_->set_shape(impl_->slots[impl_->find(input, Impl::Side::kInput)], dims); });
}

Result<std::span<const int64_t>> Context::shape(std::string_view port) {
  return guarded([&]() -> std::span<const int64_t> {
    return impl_->true_dims(impl_->find(port, Impl::Side::kEither));
  });
}

Status Context::bind(std::string_view port, void* data) {
  return guarded([&] {
    const size_t index = impl_->find(port, Impl::Side::kEither);
    if (!is_aligned(data, kPortAlignment)) {
      fail(kInvalid, "the memory for '{}' must be aligned to {} bytes", port, kPortAlignment);
    }
    std::byte* address = data != nullptr ? static_cast<std::byte*>(data) : impl_->slots[index].own;
    impl_->frame_changed |= std::exchange(impl_->addresses[index], address) != address;
  });
}

Result<void*> Context::buffer(std::string_view port) {
  return guarded([&]() -> void* { return impl_->address(impl_->find(port, Impl::Side::kEither)); });
}

Status Context::write(std::string_view input, std::span<const std::byte> from, int64_t offset) {
  return guarded([&] {
    const size_t port = impl_->find(input, Impl::Side::kInput);
    std::byte* to = impl_->address_of_part(port, offset, from.size());
    if (!from.empty()) impl_->executor->upload(to, from);
  });
}

Status Context::read(std::string_view output, std::span<std::byte> to, int64_t offset) {
  return guarded([&] {
    const size_t port = impl_->find(output, Impl::Side::kOutput);
    const std::byte* from = impl_->address_of_part(port, offset, to.size());
    if (!to.empty()) impl_->executor->download(to, from);
  });
}

Status Context::run() {
  const cuda::NvtxRange range(impl_->engine->program().name.c_str());
  return guarded([&] { impl_->launch([](Executor& executor) { executor.run(); }); });
}

Status Context::enqueue(Stream stream) {
  const cuda::NvtxRange range(impl_->engine->program().name.c_str());
  return guarded([&] { impl_->launch([&](Executor& executor) { executor.enqueue(stream); }); });
}

Status move_arena(Context& context, std::span<std::byte> arena) {
  return guarded([&] { Context::Impl::of(context).move_arena(arena); });
}

Status Context::reset() {
  return guarded([&] { impl_->reset(); });
}

int64_t Context::state_length() const { return impl_->lengths.empty() ? 0 : impl_->lengths[0]; }

Status Context::profile(std::span<float> milliseconds) {
  return guarded([&] {
    const size_t steps = impl_->engine->program().steps.size();
    if (milliseconds.size() != steps) {
      fail(kInvalid, "there is room for {} times, and the engine has {} steps", milliseconds.size(),
           steps);
    }
    impl_->launch([&](Executor& executor) { executor.profile(milliseconds); });
  });
}

}  // namespace tare
