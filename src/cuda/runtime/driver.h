// The CUDA driver. Each function is looked up when it is first called, so an old driver is asked
// only for what the engine at hand needs.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "base/failure.h"

// Calls a function of cuda.h. TARE_CU fails unless it succeeds; TARE_CU_STATUS gives its result.
#define TARE_CU(function, ...) ::tare::cuda::check(TARE_CU_STATUS(function, __VA_ARGS__), #function)
#define TARE_CU_STATUS(function, ...) TARE_CU_ENTRY(function)(__VA_ARGS__)
// By now cuda.h's macros have turned the name into its versioned form, such as cuMemAlloc_v2.
#define TARE_CU_ENTRY(function)                                                     \
  [] {                                                                              \
    static const auto entry =                                                       \
        reinterpret_cast<decltype(&(function))>(::tare::cuda::entry_of(#function)); \
    return entry;                                                                   \
  }()

namespace tare::cuda {

void* entry_of(const char* name);
void check(CUresult result, const char* call);

inline CUdeviceptr device_address(const std::byte* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

// Starts the driver and finds a GPU, or fails as unavailable.
CUdevice find_device(int ordinal);
int driver_version();  // 12020 is 12.2
int attribute(CUdevice device, CUdevice_attribute which);

// A GPU's primary context. It is never released: it is a cost of the process, slow to create, and
// shared with whatever else in the process uses CUDA.
enum class Trim : uint8_t {
  kNothing,
  // If this call creates it, the stack that the driver keeps for every thread is given back. The
  // driver makes one again for any kernel that needs it, so other CUDA code still runs.
  kIfNew,
  kAll,  // the stack in any case, and the heap and the buffer for printing
};
CUcontext primary_context(CUdevice device, Trim trim = Trim::kIfNew);
bool driver_has_started();

// Makes a context current for a scope, and leaves the caller's as it was.
class Current {
 public:
  explicit Current(CUcontext context);
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();
};

// Destroys an object within the context that was current when it was made.
struct Destroyer {
  CUcontext context = nullptr;

  void operator()(CUstream stream) const;
  void operator()(CUevent event) const;
  void operator()(CUmodule module) const;
  void operator()(CUgraph graph) const;
  void operator()(CUgraphExec graph) const;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer>;

// All of these need a current context.
CUcontext current_context();
template <class Handle>
Owned<Handle> own(Handle handle) {
  return Owned<Handle>(handle, Destroyer{current_context()});
}
Owned<CUstream> make_stream(unsigned flags = CU_STREAM_NON_BLOCKING);
Owned<CUevent> make_event(unsigned flags = CU_EVENT_DISABLE_TIMING);
int64_t free_bytes();
std::shared_ptr<std::byte> allocate_on_device(int64_t bytes);
std::shared_ptr<std::byte> allocate_pinned(int64_t bytes);

// The device's time for what is queued on a stream between start() and milliseconds().
class Stopwatch {
 public:
  explicit Stopwatch(CUstream stream) : stream_(stream) {}
  void start();
  float milliseconds();  // waits

 private:
  CUstream stream_;
  Owned<CUevent> start_ = make_event(CU_EVENT_DEFAULT);
  Owned<CUevent> end_ = make_event(CU_EVENT_DEFAULT);
};

}  // namespace tare::cuda
