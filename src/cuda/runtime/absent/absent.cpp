// What stands in for the CUDA runtime where tare is compiled without CUDA's headers.
#include "base/failure.h"
#include "cuda/runtime/probe.h"
#include "engine/executor.h"

namespace tare::cuda {
namespace {

[[noreturn]] void absent() {
  fail(ErrorCode::kUnavailable,
       "no GPU: this copy of tare is CPU-only, as it was compiled without CUDA's headers. Install "
       "the CUDA toolkit and compile it again, or build the engine with --target cpu");
}

}  // namespace

void claim_process() {}
bool has_untrimmed_context(int /*device*/) { return false; }
bool has_gpu(int /*device*/) { return false; }
Target describe_gpu(int /*device*/) { absent(); }
bool measure_driver(int /*device*/, Platform& /*platform*/) { absent(); }
std::optional<int64_t> process_device_bytes(int /*device*/) { absent(); }
void time_on_device(int /*device*/, const std::function<void(Stream)>& /*enqueue*/, int /*runs*/,
                    std::span<float> /*milliseconds*/) {
  absent();
}
std::unique_ptr<Machine> open_machine(const EngineFile& /*engine*/,
                                      const LoadOptions& /*options*/) {
  absent();
}

}  // namespace tare::cuda
