#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdlib>
#include <cstring>

#include "driver/stand_in.h"

namespace {

tare::test::StandIn state;
char anything;  // behind the handles that nobody frees

// A call that may be the one to fail.
template <class Body>
CUresult call(Body body) {
  if (state.broken) return state.failure;
  if (state.calls_until_failure-- == 0) {
    state.broken = state.lasting;
    return state.failure;
  }
  body();
  return CUDA_SUCCESS;
}

CUresult call() {
  return call([] {});
}

template <class T, class Value>
CUresult give(T* to, Value value) {
  return call([&] { *to = (T)value; });
}

// From the heap, so that a sanitizer sees an overrun or a second release.
template <class Handle>
CUresult make(Handle* handle, size_t bytes = 1) {
  return call([&] {
    *handle = (Handle)aligned_alloc(256, (bytes + 255) / 256 * 256);
    ++state.objects;
  });
}

template <class Handle>
CUresult release(Handle handle) {
  std::free((void*)handle);
  --state.objects;
  return CUDA_SUCCESS;
}

CUresult launch() {
  return call([] { ++state.launches; });
}

}  // namespace

tare::test::StandIn& tare::test::stand_in() { return state; }

// NOLINTBEGIN(readability-identifier-naming): the driver's own
extern "C" {

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "a staged fault";
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return give(&state.started, true); }
CUresult cuDriverGetVersion(int* version) { return give(version, 12020); }
CUresult cuDeviceGetCount(int* count) {
  return state.started ? give(count, 1) : CUDA_ERROR_NOT_INITIALIZED;
}
CUresult cuDeviceTotalMem(size_t*, CUdevice) { return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int) { return give(device, 0); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  return call([&] { std::strncpy(name, "Stand-in", size); });
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, 9);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return give(value, 232448);
    default: return give(value, 0);
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return give(context, &anything); }
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int* active) {
  return give(active, state.has_context);
}
CUresult cuCtxSetLimit(CUlimit limit, size_t bytes) {
  if (limit == CU_LIMIT_STACK_SIZE) state.stack_bytes = bytes;
  return CUDA_SUCCESS;
}
CUresult cuCtxGetLimit(size_t* bytes, CUlimit) { return give(bytes, state.stack_bytes); }
CUresult cuCtxSynchronize() { return call(); }
// These three touch only the calling thread's state.
CUresult cuCtxPushCurrent(CUcontext) {
  ++state.pushed_contexts;
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext*) {
  --state.pushed_contexts;
  return CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = (CUcontext)&anything;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) { return give(free, *total = size_t{1} << 32); }
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) { return make(address, bytes); }
CUresult cuMemFree(CUdeviceptr address) { return release(address); }
CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) { return make(address, bytes); }
CUresult cuMemFreeHost(void* address) { return release(address); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return call([&] { std::memcpy((void*)to, from, bytes); });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return call([&] { std::memcpy(to, (void*)from, bytes); });
}

CUresult cuModuleLoadData(CUmodule* module, const void*) { return make(module); }
CUresult cuModuleUnload(CUmodule module) { return release(module); }
CUresult cuModuleGetFunction(CUfunction* to, CUmodule, const char*) { return give(to, &anything); }
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction) {
  return give(value, state.spilt_bytes);
}
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return call(); }
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream, void**, void**) {
  return launch();
}
CUresult cuLaunchHostFunc(CUstream, CUhostFn function, void* argument) {
  return call([&] { function(argument); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { return make(stream); }
CUresult cuStreamDestroy(CUstream stream) { return release(stream); }
CUresult cuStreamSynchronize(CUstream) { return call(); }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return call(); }
CUresult cuEventCreate(CUevent* event, unsigned) { return make(event); }
CUresult cuEventDestroy(CUevent event) { return release(event); }
CUresult cuEventRecord(CUevent, CUstream) { return call(); }

CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) { return call(); }
CUresult cuStreamEndCapture(CUstream, CUgraph* graph) { return make(graph); }
CUresult cuGraphDestroy(CUgraph graph) { return release(graph); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* to, CUgraph, unsigned long long) {
  return make(to);
}
CUresult cuGraphExecDestroy(CUgraphExec graph) { return release(graph); }
CUresult cuGraphUpload(CUgraphExec, CUstream) { return call(); }
CUresult cuGraphLaunch(CUgraphExec, CUstream) { return launch(); }
CUresult cuGraphNodeSetEnabled(CUgraphExec, CUgraphNode, unsigned) { return call(); }
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS*) {
  return call();
}
TARE_API CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                                            const CUgraphNode** nodes, size_t* count) {
  static const auto node = (CUgraphNode)&anything;
  *nodes = &node;
  return give(count, 1);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
