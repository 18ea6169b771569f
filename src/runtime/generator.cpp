#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "runtime/loaded.h"
#include "runtime/sampler.h"

namespace tare {
namespace {

const Port& decoder_port(const std::vector<Port>& ports, const std::string& name, DataType type,
                         size_t rank) {
  for (const Port& port : ports) {
    if (port.name != name || port.max.size() != rank) continue;
    if (port.type == type && port.min[0] == 1) return port;
    fail(ErrorCode::kUnsupported, "generation needs '{}' as {} in a batch of 1, and it is {} {}",
         name, name_of(type), name_of(port.type), text(port.max));
  }
  fail(
      ErrorCode::kUnsupported,
      "the engine is no decoder. That takes a model with input_ids, logits and a cache, as Optimum "
      "exports it with --task text-generation-with-past, built with no --shape for the cache.");
}

}  // namespace

struct Generator::Impl {
  Impl(Engine loaded, const ContextOptions& options)
      : engine(std::move(loaded)),
        program(Engine::Impl::of(engine).program()),
        decoding(program.decoding),
        tokens(decoder_port(engine.inputs(), decoding.tokens, DataType::kInt64, 2)),
        vocabulary(decoder_port(engine.outputs(), decoding.logits, DataType::kFloat32, 3).max[2]),
        context(unwrap(engine.create_context(options))),
        logits(vocabulary),
        sampler(vocabulary) {
    if (program.state_lengths.size() != 1 || tokens.min[1] != 1 || tokens.max[0] != 1) {
      fail(ErrorCode::kUnsupported, "generation needs '{}' to be 1x1..N", tokens.name);
    }
    capacity = program.state_lengths[0].after.at_max();
    for (const Port& port : engine.inputs()) {
      if (&port != &tokens && port.name == "input_ids" && port.max.size() == 2) source = &port;
    }
  }

  int64_t length() const { return context.state_length() + (pending >= 0 ? 1 : 0); }

  void reset() {
    unwrap(context.reset());
    pending = -1;
    follows_prompt = false;
  }

  void write(const Port& port, std::span<const int64_t> ids) {
    if (port.type != DataType::kInt64)
      fail(ErrorCode::kUnsupported, "'{}' is not int64", port.name);
    unwrap(context.set_shape(port.name, std::array<int64_t, 2>{1, std::ssize(ids)}));
    unwrap(context.write(port.name, std::as_bytes(ids)));
  }

  void run(std::span<const int64_t> ids) {
    if (source != nullptr && !has_source) {
      fail(ErrorCode::kInvalidArgument, "the encoder has no tokens: call encode() first");
    }
    write(tokens, ids);
    unwrap(context.run());
  }

  // A chosen token is run only when what follows it is wanted.
  void run_pending() {
    if (pending < 0) return;
    run({&pending, 1});
    pending = -1;
  }

  void expect_room(int64_t count) const {
    if (length() + count <= capacity) return;
    fail(
        "{} tokens and {} more are over the context of {}. Build the engine with a larger "
        "--context.",
        length(), count, capacity);
  }

  void feed(std::span<const int64_t> ids) {
    for (const int64_t token : ids) {
      if (token >= 0 && token < vocabulary) continue;
      fail(ErrorCode::kInvalidArgument, "there is no token {} in a vocabulary of {}", token,
           vocabulary);
    }
    expect_room(std::ssize(ids));
    run_pending();
    for (int64_t done = 0; done < std::ssize(ids); done += tokens.max[1]) {
      run(ids.subspan(done, std::min(tokens.max[1], std::ssize(ids) - done)));
      follows_prompt = true;
    }
  }

  void read_logits() {
    unwrap(context.read(decoding.logits, std::as_writable_bytes(std::span(logits))));
  }

  void ban(const Dims& banned) {
    for (const int64_t token : banned) {
      if (token >= 0 && token < vocabulary) logits[token] = -INFINITY;
    }
  }

  void start() {
    if (decoding.start_tokens.empty()) {
      fail(ErrorCode::kInvalidArgument,
           "the prompt is empty, and the model names no token to start with");
    }
    for (int64_t token : decoding.start_tokens) {
      if (token < 0) {
        read_logits();
        ban(decoding.banned);
        token = Sampler::likeliest(logits);
      }
      feed({&token, 1});
    }
  }

  void update_logits() {
    if (length() == 0) start();
    run_pending();
    read_logits();
    ban(decoding.banned);
    if (follows_prompt) ban(decoding.banned_first);
  }

  Engine engine;
  const Program& program;
  const Decoding& decoding;
  const Port& tokens;
  int64_t vocabulary;
  Context context;
  std::vector<float> logits;
  Sampler sampler;
  int64_t capacity = 0;
  const Port* source = nullptr;  // an encoder's tokens
  bool has_source = false;
  int64_t pending = -1;
  bool follows_prompt = false;
};

Result<Generator> Generator::create(const Engine& engine, const ContextOptions& options) {
  return guarded([&] { return Generator(std::make_unique<Impl>(engine, options)); });
}

Generator::Generator(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

Status Generator::set_sampling(const Sampling& sampling) {
  return guarded([&] { impl_->sampler.set(sampling); });
}

Status Generator::reset() {
  return guarded([&] { impl_->reset(); });
}

Status Generator::encode(std::span<const int64_t> tokens) {
  return guarded([&] {
    if (!takes_source()) fail(ErrorCode::kInvalidArgument, "the model has no encoder of tokens");
    impl_->reset();
    impl_->has_source = false;
    impl_->write(*impl_->source, tokens);
    impl_->has_source = true;
  });
}

Status Generator::feed(std::span<const int64_t> tokens) {
  return guarded([&] { impl_->feed(tokens); });
}

Result<int64_t> Generator::next() {
  return guarded([&] {
    impl_->update_logits();
    impl_->expect_room(1);
    impl_->follows_prompt = false;
    return impl_->pending = impl_->sampler.choose(impl_->logits);
  });
}

Result<std::span<const float>> Generator::logits() {
  return guarded([&]() -> std::span<const float> {
    impl_->update_logits();
    return impl_->logits;
  });
}

bool Generator::takes_source() const { return impl_->source != nullptr; }

bool Generator::is_end(int64_t token) const {
  const Dims& ends = impl_->decoding.end_tokens;
  return std::find(ends.begin(), ends.end(), token) != ends.end();
}

int64_t Generator::length() const { return impl_->length(); }
int64_t Generator::room() const { return impl_->capacity - impl_->length(); }
Context& Generator::context() { return impl_->context; }

}  // namespace tare
