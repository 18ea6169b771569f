#include "cuda/runtime/startup.h"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "cuda/runtime/probe.h"

namespace tare::cuda {
namespace {

constexpr int64_t kDefaultStackBytes = 1024;

// Each connection is a queue to the device with megabytes of host memory, and we use one.
constexpr const char* kConnections[] = {"CUDA_DEVICE_MAX_CONNECTIONS",
                                        "CUDA_DEVICE_MAX_COPY_CONNECTIONS"};

std::atomic<bool> has_one_connection = false;

// Gives the variables that it had to set.
std::vector<const char*> ask_for_one_connection() {
  std::vector<const char*> added;
  if (driver_has_started()) return added;
  for (const char* name : kConnections) {
    if (std::getenv(name) == nullptr && setenv(name, "1", 0) == 0) added.push_back(name);
  }
  const char* connections = std::getenv(kConnections[0]);
  has_one_connection = connections != nullptr && std::string_view(connections) == "1";
  return added;
}

int64_t stack_bytes() {
  size_t bytes = 0;
  TARE_CU(cuCtxGetLimit, &bytes, CU_LIMIT_STACK_SIZE);
  return static_cast<int64_t>(bytes);
}

}  // namespace

void claim_process() { ask_for_one_connection(); }

bool has_untrimmed_context(int device) {
  if (!driver_has_started() || !has_gpu(device)) return false;
  unsigned flags = 0;
  int exists = 0;
  TARE_CU(cuDevicePrimaryCtxGetState, find_device(device), &flags, &exists);
  if (exists == 0) return false;
  const Current current(primary_context(find_device(device), Trim::kNothing));
  return stack_bytes() > 0;
}

CUcontext start_context(const LoadOptions& options) {
  static std::mutex starting;
  const std::lock_guard lock(starting);
  const std::vector<const char*> added = ask_for_one_connection();
  const Result<CUcontext> context = guarded([&] {
    return primary_context(find_device(options.device),
                           options.exclusive ? Trim::kAll : Trim::kIfNew);
  });
  for (const char* name : added) unsetenv(name);  // or the application's children would inherit it
  return unwrap(context);
}

void count_driver(Platform& platform) {
  // The two figures differ by the default stack.
  const int64_t stacks = platform.driver_device - platform.driver_device_exclusive;
  platform.driver_device = platform.driver_device_exclusive +=
      stacks * stack_bytes() / kDefaultStackBytes;
  platform.driver_host = platform.driver_host_exclusive =
      has_one_connection ? platform.driver_host_exclusive : platform.driver_host;
}

void reserve_stack(CUfunction kernel) {
  int bytes = 0;
  TARE_CU(cuFuncGetAttribute, &bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, kernel);
  if (bytes > stack_bytes()) TARE_CU(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, bytes);
}

}  // namespace tare::cuda
