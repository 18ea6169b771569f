#include "tare/c_api.h"

#include <optional>

#include "runtime/c_calls.h"
#include "tare/generate.h"

// NOLINTBEGIN(readability-identifier-naming)
struct tare_engine {
  tare::Engine engine;
  std::vector<tare_port> inputs;  // point into `engine`
  std::vector<tare_port> outputs;
};

struct tare_context {
  std::optional<tare::Context> own;
  tare::Context& context = own.value();
};

struct tare_generator {
  tare::Generator generator;
  tare_context context{std::nullopt, generator.context()};
};
// NOLINTEND(readability-identifier-naming)

namespace tare {
namespace {

static_assert(TARE_INVALID_ARGUMENT == 1 + static_cast<int>(ErrorCode::kInvalidArgument) &&
              TARE_DOES_NOT_FIT == 1 + static_cast<int>(ErrorCode::kDoesNotFit) &&
              TARE_INTERNAL == 1 + static_cast<int>(ErrorCode::kInternal));
static_assert(TARE_UINT64 == static_cast<int>(DataType::kUint64) &&
              TARE_CUDA == static_cast<int>(Device::kCuda));

Context& context_of(tare_context* context) { return given(context, "context")->context; }

Generator& generator_of(tare_generator* generator) {
  return given(generator, "generator")->generator;
}

void check_flags(unsigned flags, unsigned known) {
  if ((flags & ~known) == 0) return;
  fail(ErrorCode::kInvalidArgument, "tare {} has no flag {:#x}", version(), flags & ~known);
}

std::vector<tare_port> c_ports(const std::vector<Port>& ports) {
  std::vector<tare_port> described;
  for (const Port& port : ports) {
    described.push_back({port.name.c_str(), static_cast<tare_type>(port.type), port.max.size(),
                         port.min.data(), port.max.data(), port.bytes});
  }
  return described;
}

template <class Source>
tare_status load(Source source, int device, unsigned flags, tare_engine** engine) {
  return attempt([&] {
    *given(engine, "engine") = nullptr;
    check_flags(flags, TARE_LOAD_EXCLUSIVE | TARE_LOAD_NO_MEMORY_CHECK);
    const Engine loaded = unwrap(
        Engine::load(source(), {.device = device,
                                .exclusive = (flags & TARE_LOAD_EXCLUSIVE) != 0,
                                .check_free_memory = (flags & TARE_LOAD_NO_MEMORY_CHECK) == 0}));
    *engine = new tare_engine{loaded, c_ports(loaded.inputs()), c_ports(loaded.outputs())};
  });
}

const tare_port* port_at(const std::vector<tare_port>& ports, size_t index) {
  return index < ports.size() ? &ports[index] : nullptr;
}

}  // namespace
}  // namespace tare

using namespace tare;

const char* tare_version() { return TARE_VERSION; }
const char* tare_last_error() { return last_error().c_str(); }

tare_status tare_read_ledger(const char* path, tare_ledger* ledger) {
  return attempt(
      [&] { *given(ledger, "ledger") = totals(unwrap(read_ledger(given(path, "path")))); });
}

tare_status tare_engine_load(const char* path, int device, unsigned flags, tare_engine** engine) {
  return load([&] { return std::string(given(path, "path")); }, device, flags, engine);
}

tare_status tare_engine_load_bytes(const void* data, size_t bytes, int device, unsigned flags,
                                   tare_engine** engine) {
  return load([&] { return given(static_cast<const std::byte*>(data), bytes, "data"); }, device,
              flags, engine);
}

void tare_engine_free(tare_engine* engine) { delete engine; }

tare_device tare_engine_device(const tare_engine* engine) {
  return static_cast<tare_device>(engine->engine.device());
}

tare_ledger tare_engine_ledger(const tare_engine* engine) {
  return totals(engine->engine.ledger());
}

int64_t tare_engine_arena_bytes(const tare_engine* engine) { return engine->engine.arena_bytes(); }

const tare_port* tare_engine_input(const tare_engine* engine, size_t index) {
  return port_at(engine->inputs, index);
}

const tare_port* tare_engine_output(const tare_engine* engine, size_t index) {
  return port_at(engine->outputs, index);
}

tare_status tare_context_create(const tare_engine* engine, void* arena, size_t arena_bytes,
                                unsigned flags, tare_context** context) {
  return attempt([&] {
    *given(context, "context") = nullptr;
    check_flags(flags, TARE_CONTEXT_NO_BUFFERS);
    const ContextOptions options = {
        .arena = given(static_cast<std::byte*>(arena), arena_bytes, "arena"),
        .own_buffers = (flags & TARE_CONTEXT_NO_BUFFERS) == 0};
    *context = new tare_context{unwrap(given(engine, "engine")->engine.create_context(options))};
  });
}

void tare_context_free(tare_context* context) { delete context; }

tare_status tare_context_set_shape(tare_context* context, const char* input, const int64_t* dims,
                                   size_t rank) {
  return attempt([&] {
    unwrap(context_of(context).set_shape(given(input, "input"), given(dims, rank, "dims")));
  });
}

tare_status tare_context_shape(tare_context* context, const char* port, const int64_t** dims,
                               size_t* rank) {
  return attempt([&] {
    const std::span<const int64_t> shape = unwrap(context_of(context).shape(given(port, "port")));
    *given(dims, "dims") = shape.data();
    *given(rank, "rank") = shape.size();
  });
}

tare_status tare_context_bind(tare_context* context, const char* port, void* data) {
  return attempt([&] { unwrap(context_of(context).bind(given(port, "port"), data)); });
}

tare_status tare_context_buffer(tare_context* context, const char* port, void** data) {
  return attempt(
      [&] { *given(data, "data") = unwrap(context_of(context).buffer(given(port, "port"))); });
}

tare_status tare_context_write(tare_context* context, const char* input, const void* from,
                               size_t bytes) {
  return attempt([&] {
    unwrap(context_of(context).write(given(input, "input"),
                                     given(static_cast<const std::byte*>(from), bytes, "from")));
  });
}

tare_status tare_context_read(tare_context* context, const char* output, void* to, size_t bytes) {
  return attempt([&] {
    unwrap(context_of(context).read(given(output, "output"),
                                    given(static_cast<std::byte*>(to), bytes, "to")));
  });
}

tare_status tare_context_run(tare_context* context) {
  return attempt([&] { unwrap(context_of(context).run()); });
}

tare_status tare_context_enqueue(tare_context* context, void* stream) {
  return attempt([&] { unwrap(context_of(context).enqueue(static_cast<Stream>(stream))); });
}

tare_status tare_context_reset(tare_context* context) {
  return attempt([&] { unwrap(context_of(context).reset()); });
}

int64_t tare_context_state_length(const tare_context* context) {
  return context->context.state_length();
}

tare_status tare_generator_create(const tare_engine* engine, tare_generator** generator) {
  return attempt([&] {
    *given(generator, "generator") = nullptr;
    *generator = new tare_generator{unwrap(Generator::create(given(engine, "engine")->engine))};
  });
}

void tare_generator_free(tare_generator* generator) { delete generator; }

tare_status tare_generator_set_sampling(tare_generator* generator, float temperature, int64_t top_k,
                                        float top_p, uint64_t seed) {
  return attempt([&] {
    unwrap(generator_of(generator).set_sampling({temperature, top_k, top_p, seed}));
  });
}

tare_status tare_generator_reset(tare_generator* generator) {
  return attempt([&] { unwrap(generator_of(generator).reset()); });
}

tare_status tare_generator_encode(tare_generator* generator, const int64_t* tokens, size_t count) {
  return attempt([&] { unwrap(generator_of(generator).encode(given(tokens, count, "tokens"))); });
}

tare_status tare_generator_feed(tare_generator* generator, const int64_t* tokens, size_t count) {
  return attempt([&] { unwrap(generator_of(generator).feed(given(tokens, count, "tokens"))); });
}

tare_status tare_generator_next(tare_generator* generator, int64_t* token) {
  return attempt([&] {
    int64_t& chosen = *given(token, "token");
    chosen = unwrap(generator_of(generator).next());
  });
}

tare_status tare_generator_logits(tare_generator* generator, const float** logits, size_t* count) {
  return attempt([&] {
    const std::span<const float> all = unwrap(generator_of(generator).logits());
    *given(logits, "logits") = all.data();
    *given(count, "count") = all.size();
  });
}

int tare_generator_is_end(const tare_generator* generator, int64_t token) {
  return generator->generator.is_end(token) ? 1 : 0;
}

int64_t tare_generator_length(const tare_generator* generator) {
  return generator->generator.length();
}
int64_t tare_generator_room(const tare_generator* generator) { return generator->generator.room(); }
tare_context* tare_generator_context(tare_generator* generator) { return &generator->context; }
