// Loading and running engines. This is all of libtare_runtime.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tare/custom.h"
#include "tare/ledger.h"
#include "tare/types.h"

namespace tare {

// An input or an output. Its extents may be anywhere from `min` to `max`, mostly the same.
struct Port {
  std::string name;
  DataType type = DataType::kFloat32;
  Dims min;
  Dims max;
  int64_t bytes = 0;  // at `max`
};

struct LoadOptions {
  int device = 0;  // which GPU
  // The process is tare's alone: the budget is checked against all of it, and the GPU's context is
  // trimmed even if it exists already. A context that tare creates is small without this.
  bool exclusive = false;
  bool check_free_memory = true;  // refuse an engine that needs more than is free
  CustomLayers custom_layers = {};
  // Hears if the process holds more than the build stated, as when the application has created the
  // GPU's context. Unset: that goes to standard error if it passes the engine's budget.
  std::function<void(std::string_view)> on_warning = {};
};

struct ContextOptions {
  // Memory for activations, on the engine's device: at least Engine::arena_bytes(), aligned to
  // Engine::kAlignment. It holds nothing between runs, so contexts that take turns can share it.
  // Left empty, the context allocates its own.
  std::span<std::byte> arena = {};
  // Whether the context allocates its inputs and outputs. If not, bind() each before running.
  bool own_buffers = true;
};

// One inference at a time on an engine's weights. Use a context from one thread at a time, and
// several contexts for several threads. Once it exists, no call on it allocates unless it fails.
class TARE_API Context {
 public:
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  // Chooses an input's extents within its range. They start at the top of the range.
  Status set_shape(std::string_view input, std::span<const int64_t> dims);
  // The present extents of an input or output; valid until the next set_shape(). An extent that
  // depends on the data, as after NonZero, is its bound at first and its true value once a run has
  // ended. The tensor is dense at its true extents.
  Result<std::span<const int64_t>> shape(std::string_view port);

  // Uses the caller's memory, on the engine's device, for an input or output. It must be aligned
  // to 16 bytes and hold the tensor at its present shape. Null goes back to the context's own.
  Status bind(std::string_view port, void* data);
  // The memory now behind an input or output, on the engine's device.
  Result<void*> buffer(std::string_view port);

  // Copy between host memory and that buffer, from `offset` bytes into the tensor.
  Status write(std::string_view input, std::span<const std::byte> from, int64_t offset = 0);
  Status read(std::string_view output, std::span<std::byte> to, int64_t offset = 0);

  // Runs and waits.
  Status run();
  // Queues a run on the caller's stream, which may be capturing. A CPU engine runs at once. Where
  // the data decides a size, a branch or a loop's end, it waits for the stream at that point.
  Status enqueue(Stream stream);

  // Runs the steps one at a time, and gives each one's milliseconds, in Engine::steps() order.
  Status profile(std::span<float> milliseconds);

  // Makes the state as it was at first: zeros, and empty where it grows. Queued runs must have
  // ended.
  Status reset();
  // The positions that a growing state holds, such as the tokens in a decoder's cache.
  int64_t state_length() const;

  struct Impl;

 private:
  friend class Engine;
  explicit Context(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

// A loaded engine file. Copies and contexts share its weights and keep them alive.
class TARE_API Engine {
 public:
  static constexpr int64_t kAlignment = 256;

  struct Step {
    std::string name;
    std::string tactic;
  };

  static Result<Engine> load(const std::string& path, const LoadOptions& options = {});
  // From a file's bytes, which are copied.
  static Result<Engine> load(std::span<const std::byte> bytes, const LoadOptions& options = {});

  const std::string& name() const;  // the network's
  Device device() const;
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  std::vector<Step> steps() const;
  const Ledger& ledger() const;  // with the platform's lines as they were at load
  int64_t arena_bytes() const;

  Result<Context> create_context(const ContextOptions& options = {}) const;
  // Memory on the engine's device, fit for an arena or a port. Freed with its last owner.
  Result<std::shared_ptr<std::byte>> allocate(int64_t bytes) const;

  struct Impl;

 private:
  explicit Engine(std::shared_ptr<Impl> impl);
  std::shared_ptr<Impl> impl_;
};

// An engine's ledger as it was built. Needs no GPU and reads no weights.
TARE_API Result<Ledger> read_ledger(const std::string& path);

}  // namespace tare
