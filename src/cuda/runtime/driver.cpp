#include "cuda/runtime/driver.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "base/units.h"
#include "cuda/runtime/library.h"

namespace tare::cuda {
namespace {

const Library& driver() {
  static const Library library("libcuda.so.1");
  return library;
}

std::string error_text(CUresult result) {
  const char* text = nullptr;
  TARE_CU_STATUS(cuGetErrorString, result, &text);
  return fmt::format("{} (error {})", text == nullptr ? "unknown error" : text,
                     static_cast<int>(result));
}

// Newer headers rename these, but older drivers' functions take the same arguments, or in the last
// case the start of the same struct.
constexpr std::string_view kRenamed[] = {"cuEventElapsedTime_v2",
                                         "cuGraphExecKernelNodeSetParams_v2"};

// After one of these the driver refuses all further work.
bool is_lasting(CUresult result) {
  return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
         result == CUDA_ERROR_ECC_UNCORRECTABLE || result == CUDA_ERROR_ASSERT ||
         (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

// For destructors. It does nothing once the driver has shut down at the end of the process.
template <class Body>
void release_within(CUcontext context, Body body) {
  if (TARE_CU_STATUS(cuCtxPushCurrent, context) != CUDA_SUCCESS) return;
  body();
  TARE_CU_STATUS(cuCtxPopCurrent, &context);
}

}  // namespace

void* entry_of(const char* name) {
  if (void* entry = driver().find(name)) return entry;
  if (std::count(std::begin(kRenamed), std::end(kRenamed), name) != 0) {
    const std::string_view renamed = name;
    char original[64] = {};
    renamed.copy(original, renamed.rfind('_'));
    if (void* entry = driver().find(original)) return entry;
  }
  fail(ErrorCode::kUnavailable,
       "this machine's NVIDIA driver has no {}. Update the driver, or build the engine again on "
       "this machine",
       name);
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::kDoesNotFit : ErrorCode::kSystem,
       "the NVIDIA driver failed in {}: {}{}", call, error_text(result),
       is_lasting(result) ? ". The process cannot use the GPU again until it restarts"
       : result == CUDA_ERROR_NOT_INITIALIZED ? ". A forked process cannot use a GPU that its "
                                                "parent has used; load the engine after the fork"
                                              : "");
}

CUdevice find_device(int ordinal) {
  constexpr std::string_view kWayOut = "To run on the CPU, build with --target cpu";
  if (!driver()) {
    fail(ErrorCode::kUnavailable, "no GPU: the NVIDIA driver is not installed ({}). {}",
         driver().error(), kWayOut);
  }
  if (const CUresult result = TARE_CU_STATUS(cuInit, 0); result != CUDA_SUCCESS) {
    fail(ErrorCode::kUnavailable,
         "no GPU: the NVIDIA driver says {}. Check nvidia-smi and CUDA_VISIBLE_DEVICES. {}",
         error_text(result), kWayOut);
  }
  int count = 0;
  TARE_CU(cuDeviceGetCount, &count);
  if (ordinal < 0 || ordinal >= count) {
    fail(ErrorCode::kUnavailable, "no GPU number {}: this machine has {}, numbered from 0", ordinal,
         count);
  }
  CUdevice device = 0;
  TARE_CU(cuDeviceGet, &device, ordinal);
  return device;
}

int driver_version() {
  int version = 0;
  TARE_CU(cuDriverGetVersion, &version);
  return version;
}

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  TARE_CU(cuDeviceGetAttribute, &value, which, device);
  return value;
}

bool driver_has_started() {
  int count = 0;
  return driver() && TARE_CU_STATUS(cuDeviceGetCount, &count) != CUDA_ERROR_NOT_INITIALIZED;
}

CUcontext primary_context(CUdevice device, Trim trim) {
  unsigned flags = 0;
  int existed = 0;
  TARE_CU(cuDevicePrimaryCtxGetState, device, &flags, &existed);
  CUcontext context = nullptr;
  const CUresult result = TARE_CU_STATUS(cuDevicePrimaryCtxRetain, &context, device);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(ErrorCode::kDoesNotFit,
         "the GPU has too little free memory for the driver to start, which takes the ledger's "
         "device.startup. Stop other programs that use the GPU");
  }
  check(result, "cuDevicePrimaryCtxRetain");
  // Our kernels have no stack, and neither allocate nor print. A driver may refuse a limit; that
  // costs only memory, which the ledger then counts.
  const Current current(context);
  if (trim == Trim::kAll || (trim == Trim::kIfNew && existed == 0)) {
    TARE_CU_STATUS(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, 0);
  }
  if (trim == Trim::kAll) {
    TARE_CU_STATUS(cuCtxSetLimit, CU_LIMIT_MALLOC_HEAP_SIZE, 0);
    TARE_CU_STATUS(cuCtxSetLimit, CU_LIMIT_PRINTF_FIFO_SIZE, 0);
  }
  return context;
}

Current::Current(CUcontext context) { TARE_CU(cuCtxPushCurrent, context); }

Current::~Current() {
  CUcontext popped = nullptr;
  TARE_CU_STATUS(cuCtxPopCurrent, &popped);
}

void Destroyer::operator()(CUstream stream) const {
  release_within(context, [&] { TARE_CU_STATUS(cuStreamDestroy, stream); });
}
void Destroyer::operator()(CUevent event) const {
  release_within(context, [&] { TARE_CU_STATUS(cuEventDestroy, event); });
}
void Destroyer::operator()(CUmodule module) const {
  release_within(context, [&] { TARE_CU_STATUS(cuModuleUnload, module); });
}
void Destroyer::operator()(CUgraph graph) const {
  release_within(context, [&] { TARE_CU_STATUS(cuGraphDestroy, graph); });
}
void Destroyer::operator()(CUgraphExec graph) const {
  release_within(context, [&] { TARE_CU_STATUS(cuGraphExecDestroy, graph); });
}

CUcontext current_context() {
  CUcontext context = nullptr;
  TARE_CU(cuCtxGetCurrent, &context);
  return context;
}

Owned<CUstream> make_stream(unsigned flags) {
  CUstream stream = nullptr;
  TARE_CU(cuStreamCreate, &stream, flags);
  return own(stream);
}

Owned<CUevent> make_event(unsigned flags) {
  CUevent event = nullptr;
  TARE_CU(cuEventCreate, &event, flags);
  return own(event);
}

int64_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  TARE_CU(cuMemGetInfo, &free, &total);
  return static_cast<int64_t>(free);
}

std::shared_ptr<std::byte> allocate_on_device(int64_t bytes) {
  if (bytes == 0) return nullptr;
  CUdeviceptr address = 0;
  const CUresult result = TARE_CU_STATUS(cuMemAlloc, &address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(ErrorCode::kDoesNotFit,
         "the GPU has {} free, and {} more is needed. Stop other programs that use it, or build "
         "the engine with a --budget",
         size_text(free_bytes()), size_text(bytes));
  }
  check(result, "cuMemAlloc");
  return {reinterpret_cast<std::byte*>(address), [context = current_context()](std::byte* memory) {
            release_within(context, [&] { TARE_CU_STATUS(cuMemFree, device_address(memory)); });
          }};
}

std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) {
  void* address = nullptr;
  at_place(fmt::format("pinning {} of host memory", size_text(bytes)),
           [&] { TARE_CU(cuMemHostAlloc, &address, bytes, 0); });
  return {static_cast<std::byte*>(address), [context = current_context()](std::byte* memory) {
            release_within(context, [&] { TARE_CU_STATUS(cuMemFreeHost, memory); });
          }};
}

void Stopwatch::start() { TARE_CU(cuEventRecord, start_.get(), stream_); }

float Stopwatch::milliseconds() {
  float elapsed = 0;
  TARE_CU(cuEventRecord, end_.get(), stream_);
  TARE_CU(cuEventSynchronize, end_.get());
  TARE_CU(cuEventElapsedTime, &elapsed, start_.get(), end_.get());
  return elapsed;
}

}  // namespace tare::cuda
