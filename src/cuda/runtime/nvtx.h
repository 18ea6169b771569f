// Named ranges on Nsight's timeline, in the domain "tare".
#pragma once

namespace tare::cuda {

// From its making to its end, on this thread. Without a profiler it costs a test and allocates
// nothing; built without NVTX's header, it does nothing.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name);
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();
};

}  // namespace tare::cuda
