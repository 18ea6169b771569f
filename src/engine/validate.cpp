#include <algorithm>
#include <array>

#include "base/failure.h"
#include "base/units.h"
#include "engine/accounting.h"
#include "engine/description.h"
#include "engine/limits.h"
#include "engine/step_lists.h"
#include "engine/views.h"

namespace tare {
namespace {

// Far above any real engine, and low enough that the ledger's sums cannot overflow.
constexpr int64_t kMaxBytes = int64_t{1} << 44;
constexpr int kMaxPorts = 1 << 14;
// CUDA's own limits.
constexpr int kMaxBlockThreads = 1024;
constexpr int kMaxArgumentBytes = 4096;
constexpr int kMaxMapRank = 5;

void require(bool holds, const char* fault) {
  if (!holds) fail("{}", fault);
}

void require_within(int64_t value, int64_t low, int64_t high, const char* what) {
  if (value < low || value > high) fail("{} is {}, outside {}..{}", what, value, low, high);
}

// For what a sound plan of a large model can pass, which is no fault of the plan's.
void require_supported(int64_t value, int64_t limit, const char* what) {
  if (value <= limit) return;
  fail(ErrorCode::kUnsupported, "{} {} are over the limit of {} for an engine", value, what, limit);
}

template <class T>
void require_index(int64_t index, const std::vector<T>& list, const char* what) {
  require_within(index, 0, std::ssize(list) - 1, what);
}

void validate_sizes(const Program& program) {
  const Platform& p = program.target.platform;
  for (const int64_t bytes :
       {p.process, p.driver_host, p.driver_host_exclusive, p.driver_device,
        p.driver_device_exclusive, p.device_startup, p.device_granule, p.thread}) {
    require_within(bytes, 0, kMaxBytes, "a size in the target");
  }
  require_supported(program.reserve, kMaxBytes, "reserved bytes");
  for (const int64_t bytes : {program.arena_bytes, program.arena_lower_bound, program.weight_bytes,
                              program.streamed_bytes, program.state_bytes, program.reserve}) {
    require_within(bytes, 0, kMaxBytes, "a size in the plan");
  }
  require_within(program.threads, 1, kMaxThreads, "the number of threads");
  check_port_counts(std::ssize(program.inputs), std::ssize(program.outputs));
}

void validate_port(const Program::Port& port, bool is_input) {
  require_within(std::ssize(port.shape), 0, kMaxRank, "its rank");
  for (const Dim& extent : port.shape) {
    require_within(extent.at_max(), 0, kMaxElements, "an extent");
    require(!is_input || extent.is_constant() || extent.parts().kind == Dim::Kind::kSymbol,
            "an extent is neither a number nor a symbol");
  }
  require_within(port_bytes(port), 0, kMaxBytes, "its size");
}

void validate_count(const Program& program, const Program::Port& port) {
  if (port.count == -1) return;
  require_index(port.count, program.outputs, "its count");
  require_index(port.counted_axis, port.shape, "its counted axis");
  const Program::Port& count = program.outputs[port.count];
  require(count.type == DataType::kInt64 && count.shape == Shape{1}, "its count is not one int64");
}

void validate_buffer(const Program& program, const Buffer& buffer) {
  // No step need use a port, but what is in the arena has a lifetime.
  const int slack = buffer.space == Space::kArena ? 0 : 1;
  const int64_t last = std::ssize(program.steps) - 1;
  require_within(buffer.first, -slack, last + slack, "its first step");
  require_within(buffer.last, -slack, last + slack, "its last step");
  if (buffer.space == Space::kInput || buffer.space == Space::kOutput) {
    const auto& ports = buffer.space == Space::kInput ? program.inputs : program.outputs;
    require_index(buffer.offset, ports, "its port");
    require_within(buffer.bytes, 0, round_up(port_bytes(ports[buffer.offset]), Engine::kAlignment),
                   "its size");
    return;
  }
  const int64_t space = buffer.space == Space::kArena     ? program.arena_bytes
                        : buffer.space == Space::kWeights ? program.weight_bytes
                        : buffer.space == Space::kState   ? program.state_bytes
                                                          : program.streamed_bytes;
  require_within(buffer.offset, 0, space, "its offset");
  require_within(buffer.bytes, 0, space - buffer.offset, "its size");
}

void validate_view(const Program& program, const View& view, bool is_fetched) {
  require_index(view.buffer, program.buffers, "a view's buffer");
  require_within(std::ssize(view.shape), 0, kMaxRank, "a view's rank");
  require(view.strides.size() == view.shape.size(), "a view's strides do not match its shape");
  const Buffer& buffer = program.buffers[view.buffer];
  const bool is_port = buffer.space == Space::kInput || buffer.space == Space::kOutput;
  require(is_port || buffer.offset % size_of(view.type) == 0, "a view is not aligned");
  require(!view.written || is_writable(buffer.space), "it writes to weights or to an input");
  require((buffer.space == Space::kStreamed) == is_fetched,
          "streamed weights are read by a fetch and by nothing else");
}

void validate_call(const Program& program, const Step& step, const CpuCall& call) {
  require(program.target.device == Device::kCpu, "it is a CPU's step in a GPU's engine");
  const int64_t tensors = std::ssize(step.views) - (step.has_scratch ? 1 : 0);
  require_within(call.inputs, 0, tensors - 1, "the number of inputs");
  require_within(call.operands, 0, tensors - 1 - call.inputs, "the number of operands");
  const View& output = step.views[call.inputs + call.operands];
  call.epilogue.validate(call.operands, static_cast<int>(output.shape.size()));
}

void validate_map(const Step& step, const TensorMapRecipe& map) {
  require_index(map.view, step.views, "a tensor map's view");
  const size_t rank = map.sizes.size();
  require_within(std::ssize(map.sizes), 1, kMaxMapRank, "a tensor map's rank");
  const size_t corners = map.lower_corner.size();
  require(map.strides.size() == rank - 1 && map.steps.size() == rank &&
              map.box.size() == (corners == 0 ? rank : 2) && map.upper_corner.size() == corners &&
              (corners == 0 || corners + 2 == rank),
          "a tensor map's lists do not match its rank");
}

void validate_call(const Program& program, const Step& step, const CudaCall& call) {
  using Kind = CudaCall::Field::Kind;
  static constexpr std::array kFieldBytes = {4, 8, 8, 128, 8};  // by kind
  require(program.target.device == Device::kCuda, "it is a GPU's step in a CPU's engine");
  require_index(call.code, program.code, "its kernel");
  require_within(call.threads, 1, kMaxBlockThreads, "its number of threads");
  require_within(call.shared_bytes, 0, kMiB, "its shared memory");
  require_supported(call.struct_bytes, kMaxArgumentBytes, "bytes of a kernel's arguments");
  require_within(call.struct_bytes, 0, kMaxArgumentBytes, "the size of its arguments");
  for (const CudaCall::Field& field : call.fields) {
    const int bytes = kFieldBytes[static_cast<size_t>(field.kind)];
    require_within(field.offset, 0, call.struct_bytes - bytes, "an argument's offset");
    if (field.kind == Kind::kPointer) require_index(field.index, step.views, "an argument's view");
    if (field.kind == Kind::kTensorMap) require_index(field.index, call.maps, "an argument's map");
  }
  for (const TensorMapRecipe& map : call.maps) validate_map(step, map);
}

void validate_call(const Program& program, const Step& step, const CudaCalls& calls) {
  require(!calls.empty(), "it launches no kernel");
  for (const CudaCall& call : calls) validate_call(program, step, call);
}

void validate_call(const Program& program, const Step& step, const FetchCall& /*call*/) {
  if (fetches_rows(step) && !step.has_scratch && program.target.device == Device::kCpu) {
    const auto is_run = [](const View& view) {
      return std::all_of(view.strides.begin(), view.strides.end(),
                         [](const Dim& stride) { return stride.at_max() >= 0; });
    };
    return require(
        step.views[2].written && std::all_of(step.views.begin(), step.views.end(), is_run),
        "a fetch of rows has a table, numbers and a result, each in ascending order");
  }
  require(step.views.size() == 2 && !step.has_scratch, "a fetch has two views");
  const View& from = step.views[0];
  const View& to = step.views[1];
  require(to.written && program.buffers[to.buffer].space == Space::kArena,
          "a fetch writes to the arena");
  require(is_constant(from.shape) && from.type == to.type && from.shape == to.shape &&
              from.strides == dense_strides(from.shape) && from.strides == to.strides,
          "a fetch copies one fixed run of bytes");
}

// The layer is told only of shapes, so the bounds that are checked must be those of dense tensors.
void validate_call(const Program& /*program*/, const Step& step, const CustomCall& /*call*/) {
  bool written = false;
  for (const View& view : step.views) {
    require(is_dense(view.shape, view.strides), "a custom layer's tensor is not dense");
    require(view.written || !written, "a custom layer's inputs do not come first");
    written = view.written;
  }
}

void validate_call(const Program& program, const Step& step, const ControlCall& call) {
  const bool measures = call.kind == ControlCall::Kind::kMeasure;
  require_within(std::ssize(step.views), measures, call.kind != ControlCall::Kind::kEnd,
                 "its number of views");
  for (const View& view : step.views) {
    require(!step.has_scratch && !view.written && view.type == DataType::kInt64 &&
                view.shape == Shape(view.shape.size(), 1),
            "it does not read one int64");
  }
  if (call.symbol == -1 && !measures) return;
  require_index(call.symbol, program.symbols, "its symbol");
  const Symbol& symbol = program.symbols[call.symbol];
  require(symbol.decided && (measures || symbol.min == 0), "its symbol is not a run's to decide");
}

void validate_state(const Program& program) {
  for (const StateLength& length : program.state_lengths) {
    require_index(length.symbol, program.symbols, "the symbol of a state's length");
  }
}

void validate_step(const Program& program, int index) {
  const Step& step = program.steps[index];
  const bool is_fetch = std::holds_alternative<FetchCall>(step.call);
  require(!step.has_scratch || !step.views.empty(), "it has no view for its scratch");
  for (size_t i = 0; i < step.views.size(); ++i) {
    validate_view(program, step.views[i], is_fetch && i == 0);
  }
  require_within(step.awaits, -1, index - 1, "the step that it awaits");
  require(step.awaits < 0 || std::holds_alternative<FetchCall>(program.steps[step.awaits].call),
          "the step that it awaits is no fetch");
  std::visit([&](const auto& call) { validate_call(program, step, call); }, step.call);
}

}  // namespace

void check_port_counts(int64_t inputs, int64_t outputs) {
  require_supported(inputs, kMaxPorts, "inputs");
  require_supported(outputs, kMaxPorts, "outputs");
}

void validate_program(const Program& program) {
  validate_sizes(program);
  for (const auto& port : program.inputs) at_place(port.name, [&] { validate_port(port, true); });
  for (const auto& port : program.outputs) at_place(port.name, [&] { validate_port(port, false); });
  for (const auto& port : program.outputs)
    at_place(port.name, [&] { validate_count(program, port); });
  for (const Buffer& buffer : program.buffers) {
    at_place(buffer.name, [&] { validate_buffer(program, buffer); });
  }
  for (int i = 0; i < std::ssize(program.steps); ++i) {
    at_place(program.steps[i].name, [&] { validate_step(program, i); });
  }
  step_lists(program);
  validate_state(program);
  const std::vector<int64_t> top = top_of_range(program);
  check_ports(program, top);
  for (const Step& step : program.steps) {
    if (!depends_on_data(step)) check_step(program, step, top);
  }
}

}  // namespace tare
