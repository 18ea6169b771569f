#include "cuda/runtime/recording.h"

namespace tare::cuda {

// Headers declare only one version of this call.
CUgraphNode last_node(CUstream stream, int driver_version) {
  using Status = CUstreamCaptureStatus;
  using Nodes = const CUgraphNode*;
  using Second = CUresult(CUstream, Status*, cuuint64_t*, CUgraph*, Nodes*, size_t*);
  using Third = CUresult(CUstream, Status*, cuuint64_t*, CUgraph*, Nodes*, const void**, size_t*);
  Status status = {};
  Nodes nodes = nullptr;
  const void* edges = nullptr;
  size_t count = 0;
  check(driver_version >= 12030 ? reinterpret_cast<Third*>(entry_of("cuStreamGetCaptureInfo_v3"))(
                                      stream, &status, nullptr, nullptr, &nodes, &edges, &count)
                                : reinterpret_cast<Second*>(entry_of("cuStreamGetCaptureInfo_v2"))(
                                      stream, &status, nullptr, nullptr, &nodes, &count),
        "cuStreamGetCaptureInfo");
  ensure(count == 1, "a captured launch is one node");
  return nodes[0];
}

}  // namespace tare::cuda
