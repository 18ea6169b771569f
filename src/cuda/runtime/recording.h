// Capturing work into a CUDA graph.
#pragma once

#include "cuda/runtime/driver.h"

namespace tare::cuda {

// What `enqueue` puts on a stream, as a graph that is ready to launch.
class Recording {
 public:
  template <class Enqueue>
  explicit Recording(Enqueue enqueue) {
    const Owned<CUstream> owner = make_stream();
    CUstream stream = owner.get();
    TARE_CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    CUgraph graph = nullptr;
    try {
      enqueue(stream);
    } catch (...) {
      TARE_CU_STATUS(cuStreamEndCapture, stream, &graph);
      graph_ = own(graph);
      throw;
    }
    TARE_CU(cuStreamEndCapture, stream, &graph);
    graph_ = own(graph);

    CUgraphExec executable = nullptr;
    TARE_CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
    executable_ = own(executable);
    TARE_CU(cuGraphUpload, executable, stream);
    TARE_CU(cuStreamSynchronize, stream);
  }

  CUgraphExec get() const { return executable_.get(); }
  void launch(CUstream stream) const { TARE_CU(cuGraphLaunch, get(), stream); }

 private:
  Owned<CUgraph> graph_;  // its nodes name those of the executable
  Owned<CUgraphExec> executable_;
};

// The node that a capturing stream made last.
CUgraphNode last_node(CUstream stream, int driver_version);

}  // namespace tare::cuda
