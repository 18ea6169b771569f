// A libcuda.so.1 that runs kernels on the host. All work is done at once, in the order of the
// calls. It is CUDA 11.4, as on JetPack 5, so tare launches kernels one by one and needs no graphs.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <sys/mman.h>

#include <chrono>
#include <cstring>
#include <map>
#include <mutex>

#include "base/failure.h"
#include "emulator/library/board.h"
#include "emulator/library/translation.h"

struct CUfunc_st {
  emulator::Kernel kernel;
  int most_dynamic_shared;
};
struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};

namespace {

using emulator::board;

constexpr size_t kMemoryBytes = size_t{4} << 30;
constexpr size_t kGuardBytes = 64 << 10;
constexpr int kDefaultShared = 48 << 10;
constexpr CUresult kOk = CUDA_SUCCESS;

std::mutex mutex;
std::string last_error = "no such GPU is emulated";
std::map<CUdeviceptr, std::span<std::byte>> mappings;
bool context_is_active = false;
size_t stack_bytes = 1024;
char anything;  // behind the handles that stand for nothing

template <class T, class Value>
CUresult give(T* to, Value value) {
  *to = (T)value;
  return kOk;
}

CUresult refuse(CUresult result, std::string why) {
  last_error = std::move(why);
  return result;
}

// Full of NaNs, and ending where nothing is mapped.
CUresult allocate(CUdeviceptr* address, size_t bytes) {
  if (bytes > kMemoryBytes) return refuse(CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
  const size_t usable = (bytes + kGuardBytes - 1) / kGuardBytes * kGuardBytes;
  const size_t all = usable + 2 * kGuardBytes;
  auto* start =
      static_cast<std::byte*>(mmap(nullptr, all, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + kGuardBytes, usable, PROT_READ | PROT_WRITE);
  std::memset(start + kGuardBytes, 0xFF, usable);
  *address = (CUdeviceptr)(start + kGuardBytes + usable - (bytes + 255) / 256 * 256);
  const std::lock_guard lock(mutex);
  mappings[*address] = {start, all};
  return kOk;
}

CUresult release(CUdeviceptr address) {
  const std::lock_guard lock(mutex);
  const std::span<std::byte> mapping = mappings.extract(address).mapped();
  munmap(mapping.data(), mapping.size());
  return kOk;
}

template <class To, class From>
CUresult copy(To to, From from, size_t bytes) {
  std::memmove((void*)to, (const void*)from, bytes);
  return kOk;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the driver's own
extern "C" {

CUresult cuGetErrorString(CUresult, const char** text) { return give(text, last_error.c_str()); }
CUresult cuInit(unsigned) { return board() != nullptr ? kOk : CUDA_ERROR_NO_DEVICE; }
CUresult cuDriverGetVersion(int* version) { return give(version, 11040); }
CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int) { return give(device, 0); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, kMemoryBytes); }
CUresult cuDeviceGetPCIBusId(char* id, int, CUdevice) { return give(id, '\0'); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "Emulated sm_%d", board()->sm);
  return kOk;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, board()->sm / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, board()->sm % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, board()->multiprocessors);
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: return give(value, board()->integrated);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return give(value, kDefaultShared);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return give(value, board()->block_kib << 10);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return give(value, board()->multiprocessor_kib << 10);
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return give(value, 1536);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return give(value, 2 << 20);
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return give(value, 1000000);
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return give(value, 256);
    default: return give(value, 0);
  }
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int* active) {
  return give(active, context_is_active);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  context_is_active = true;
  return give(context, &anything);
}
CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  return limit == CU_LIMIT_STACK_SIZE ? give(&stack_bytes, value) : kOk;
}
CUresult cuCtxGetLimit(size_t* value, CUlimit) { return give(value, stack_bytes); }
CUresult cuCtxSynchronize() { return kOk; }
CUresult cuCtxPushCurrent(CUcontext) { return kOk; }
CUresult cuCtxPopCurrent(CUcontext*) { return kOk; }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, &anything); }

CUresult cuMemGetInfo(size_t* free, size_t* total) { return give(free, *total = kMemoryBytes); }
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) { return allocate(address, bytes); }
CUresult cuMemFree(CUdeviceptr address) { return release(address); }
CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  CUdeviceptr made = 0;
  const CUresult result = allocate(&made, bytes);
  return result == kOk ? give(address, made) : result;
}
CUresult cuMemFreeHost(void* address) { return release((CUdeviceptr)address); }
CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes) {
  std::memset((void*)to, value, bytes);
  return kOk;
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream) {
  return cuMemsetD8(to, value, bytes);
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t n) { return copy(to, from, n); }
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t n) { return copy(to, from, n); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return copy(to, from, bytes);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return copy(to, from, bytes);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  return copy(to, from, bytes);
}
CUresult cuPointerGetAttribute(void* to, CUpointer_attribute which, CUdeviceptr) {
  if (which != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) return CUDA_ERROR_NOT_SUPPORTED;
  *static_cast<int*>(to) = 0;
  return kOk;
}
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* p, CUstream) {
  const CUdeviceptr to =
      p->dstMemoryType == CU_MEMORYTYPE_HOST ? (CUdeviceptr)p->dstHost : p->dstDevice;
  const CUdeviceptr from =
      p->srcMemoryType == CU_MEMORYTYPE_HOST ? (CUdeviceptr)p->srcHost : p->srcDevice;
  for (size_t row = 0; row < p->Height; ++row) {
    copy(to + (p->dstY + row) * p->dstPitch + p->dstXInBytes,
         from + (p->srcY + row) * p->srcPitch + p->srcXInBytes, p->WidthInBytes);
  }
  return kOk;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const std::lock_guard lock(mutex);
  const auto kernel =
      tare::guarded([&] { return emulator::load_kernel(static_cast<const char*>(image)); });
  if (!kernel) return refuse(CUDA_ERROR_INVALID_IMAGE, kernel.error().message);
  const int left = kDefaultShared - static_cast<int>(kernel->static_shared.size());
  if (left < 0) return refuse(CUDA_ERROR_INVALID_IMAGE, "too much static shared memory");
  return give(module, new CUfunc_st{*kernel, left});
}
CUresult cuModuleUnload(CUmodule module) {
  delete (CUfunction)module;
  return kOk;
}
CUresult cuModuleGetFunction(CUfunction* to, CUmodule from, const char*) { return give(to, from); }
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return kOk;
  if (value + std::ssize(function->kernel.static_shared) > board()->block_kib << 10) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "more shared memory than the GPU has");
  }
  return give(&function->most_dynamic_shared, value);
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction) { return give(value, 0); }
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned shared, CUstream,
                        void** parameters, void**) {
  const std::lock_guard lock(mutex);
  if (x - 1 >= INT32_MAX || y - 1 >= 65535 || z - 1 >= 65535 || threads - 1 >= 1024 ||
      threads_y * threads_z != 1 || shared > function->most_dynamic_shared) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "a launch is beyond the GPU's limits");
  }
  const std::string fault =
      emulator::run_grid(function->kernel, {x, y, z}, static_cast<int>(threads),
                         static_cast<int>(shared), parameters[0]);
  return fault.empty() ? kOk : refuse(CUDA_ERROR_LAUNCH_FAILED, fault);
}
CUresult cuLaunchHostFunc(CUstream, CUhostFn function, void* argument) {
  function(argument);
  return kOk;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { return give(stream, &anything); }
CUresult cuStreamDestroy(CUstream) { return kOk; }
CUresult cuStreamSynchronize(CUstream) { return kOk; }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return kOk; }
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return give(status, CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuEventCreate(CUevent* event, unsigned) { return give(event, new CUevent_st); }
CUresult cuEventDestroy(CUevent event) {
  delete event;
  return kOk;
}
CUresult cuEventRecord(CUevent event, CUstream) {
  return give(&event->time, std::chrono::steady_clock::now());
}
CUresult cuEventSynchronize(CUevent) { return kOk; }
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return give(milliseconds, 1e3 * std::chrono::duration<double>(end->time - start->time).count());
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
