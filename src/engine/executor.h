// What the runtime asks of a device. src/cpu and src/cuda each implement it.
#pragma once

#include <memory>
#include <span>

#include "engine/engine_file.h"
#include "tare/engine.h"

namespace tare {

// Where and how large everything is for one run. Addresses are on the engine's device.
struct RunFrame {
  SymbolValues symbols;  // check_views() has passed them
  std::byte* arena = nullptr;
  std::span<std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  std::byte* state = nullptr;
  // Where a run keeps the symbols, with those that it decides. Only step lists need it.
  std::span<int64_t> decided = {};
};

// One context's means to run the steps. It allocates all that it needs when it is made.
class Executor {
 public:
  virtual ~Executor() = default;

  // Called before the first run and after every change to the frame, which outlives those runs.
  virtual void prepare(const RunFrame& frame) = 0;
  virtual void run() = 0;  // and wait
  virtual void enqueue(Stream stream) = 0;
  virtual void profile(std::span<float> milliseconds) = 0;

  // Copies between host and device that have ended when they return.
  virtual void upload(std::byte* to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, const std::byte* from) = 0;
  virtual void clear(std::byte* to, int64_t bytes) = 0;  // likewise, with zeros
};

// A device, opened for one engine. Making one allocates nothing large.
class Machine {
 public:
  virtual ~Machine() = default;

  // Corrects the target's figures with those that can be had here and now.
  virtual void refresh(Platform& platform) const = 0;
  virtual int64_t free_device_bytes() const = 0;

  // Makes weights and code resident, verifying checksums.
  virtual void load() = 0;
  // Aligned to Engine::kAlignment, resident at once, and valid even after the machine has gone.
  virtual std::shared_ptr<std::byte> allocate(int64_t bytes) const = 0;
  virtual std::unique_ptr<Executor> make_executor() const = 0;
};

// `engine` outlives the machine, and the machine its executors.
namespace cpu {
std::unique_ptr<Machine> open_machine(const EngineFile& engine, const LoadOptions& options);
}
namespace cuda {
std::unique_ptr<Machine> open_machine(const EngineFile& engine, const LoadOptions& options);
}

}  // namespace tare
