// Opens a GPU for an engine, and makes the engine's code and weights resident on it.
#include <algorithm>
#include <cstring>

#include "cuda/runtime/library.h"
#include "cuda/runtime/probe.h"
#include "cuda/runtime/resident.h"
#include "cuda/runtime/startup.h"
#include "engine/accounting.h"

namespace tare::cuda {
namespace {

// A cubin also runs on later GPUs of its generation, but not between a Jetson and a card.
bool runs_on(const Gpu& built, const Gpu& here) {
  return built.sm == here.sm || (built.sm / 10 == here.sm / 10 && built.sm < here.sm &&
                                 built.shared_ram == here.shared_ram);
}

int most_shared_bytes(const Program& program, int code = -1) {
  int most = 0;
  for (const Step& step : program.steps) {
    const auto* calls = std::get_if<CudaCalls>(&step.call);
    if (calls == nullptr) continue;
    for (const CudaCall& call : *calls) {
      if (code < 0 || call.code == code) most = std::max(most, call.shared_bytes);
    }
  }
  return most;
}

void check_gpu(const Program& program, int ordinal) {
  const Target here = describe_gpu(ordinal);
  const Target& built = program.target;
  if (runs_on(built.gpu, here.gpu) && most_shared_bytes(program) <= here.gpu.shared_per_block) {
    return;
  }
  fail(ErrorCode::kUnavailable,
       "the engine was built for {} (sm_{}), but GPU {} is {} (sm_{}). Build it again on this "
       "machine, or elsewhere for the file that `tare target -o FILE` writes here",
       built.name, built.gpu.sm, ordinal, here.name, here.gpu.sm);
}

class GpuMachine final : public Machine {
 public:
  GpuMachine(const EngineFile& engine, const LoadOptions& options) : resident_{engine} {
    resident_.context = start_context(options);
    check_gpu(engine.program, options.device);
    resident_.custom_layers = options.custom_layers;
    resident_.driver_version = driver_version();
  }

  // The driver tells what it holds only through NVML, which would itself cost 15 MiB. But it does
  // tell what has been trimmed.
  void refresh(Platform& platform) const override {
    const Current current(resident_.context);
    count_driver(platform);
  }

  int64_t free_device_bytes() const override {
    const Current current(resident_.context);
    return free_bytes();
  }

  void load() override {
    const Current current(resident_.context);
    for (size_t i = 0; i < program().code.size(); ++i) load_kernel(static_cast<int>(i));
    load_weights();
  }

  std::shared_ptr<std::byte> allocate(int64_t bytes) const override {
    const Current current(resident_.context);
    return allocate_on_device(std::max<int64_t>(bytes, 1));
  }

  std::unique_ptr<Executor> make_executor() const override {
    const Current current(resident_.context);
    return cuda::make_executor(resident_);
  }

 private:
  const Program& program() const { return resident_.engine.program; }

  void load_kernel(int code) {
    CUmodule module = nullptr;
    const CUresult result =
        TARE_CU_STATUS(cuModuleLoadData, &module, program().code[code].bytes.c_str());
    if (result == CUDA_SUCCESS) resident_.modules.push_back(own(module));
    at_place(fmt::format("this driver (CUDA {}) cannot load code from {}; build the engine again "
                         "on this machine",
                         version_text(resident_.driver_version), program().builder),
             [&] { check(result, "cuModuleLoadData"); });

    // Asking for the function also ends the driver's lazy loading of it.
    CUfunction& kernel = resident_.kernels.emplace_back();
    TARE_CU(cuModuleGetFunction, &kernel, module, "kernel");
    reserve_stack(kernel);
    const int shared_bytes = most_shared_bytes(program(), code);
    if (shared_bytes == 0 || program().target.gpu.sm < 70) return;
    TARE_CU(cuFuncSetAttribute, kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            shared_bytes);
    // Kernels can share a multiprocessor only if they divide its cache in the same way.
    TARE_CU(cuFuncSetAttribute, kernel, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
            CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
  }

  template <class Take>
  void read(const Section& section, Take take) const {
    if (section.bytes == 0) return;
    std::vector<std::byte> staging(std::min(staging_bytes(program()), section.bytes));
    read_section(*resident_.engine.file, section, staging, take);
  }

  void load_weights() {
    const EngineFile& engine = resident_.engine;
    const Owned<CUstream> stream = make_stream();
    resident_.weights = allocate_on_device(engine.weights.bytes);
    read(engine.weights, [&](int64_t offset, std::span<const std::byte> piece) {
      TARE_CU(cuMemcpyHtoDAsync, device_address(resident_.weights.get() + offset), piece.data(),
              piece.size(), stream.get());
      TARE_CU(cuStreamSynchronize, stream.get());  // before the next piece takes its place
    });

    if (program().streams_from_host && engine.streamed.bytes > 0) {
      resident_.streamed = allocate_pinned(engine.streamed.bytes);
    }
    // With no copy to fill, this still verifies the checksum.
    read(engine.streamed, [&](int64_t offset, std::span<const std::byte> piece) {
      if (!resident_.streamed) return;
      std::memcpy(resident_.streamed.get() + offset, piece.data(), piece.size());
    });
  }

  Resident resident_;
};

}  // namespace

std::unique_ptr<Machine> open_machine(const EngineFile& engine, const LoadOptions& options) {
  return std::make_unique<GpuMachine>(engine, options);
}

}  // namespace tare::cuda
