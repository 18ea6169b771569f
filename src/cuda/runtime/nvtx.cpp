#include "cuda/runtime/nvtx.h"

#if TARE_HAS_CUDA && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

namespace tare::cuda {
namespace {

nvtxDomainHandle_t domain() {
  static auto* const handle = nvtxDomainCreateA("tare");
  return handle;
}

}  // namespace

NvtxRange::NvtxRange(const char* name) {
  const nvtxEventAttributes_t range = {.version = NVTX_VERSION,
                                       .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                       .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                       .message = {.ascii = name}};
  nvtxDomainRangePushEx(domain(), &range);
}

NvtxRange::~NvtxRange() { nvtxDomainRangePop(domain()); }

}  // namespace tare::cuda

#else

tare::cuda::NvtxRange::NvtxRange(const char* /*name*/) {}
tare::cuda::NvtxRange::~NvtxRange() = default;

#endif
