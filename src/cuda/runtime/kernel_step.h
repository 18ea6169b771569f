// One of a step's launches, with its grid and arguments worked out for one frame.
#pragma once

#include <array>
#include <vector>

#include "cuda/runtime/resident.h"
#include "engine/step_lists.h"

namespace tare::cuda {

// Nothing here allocates once it is made.
class KernelStep {
 public:
  // `fault` is where a Kind::kFault argument points.
  KernelStep(const Resident& resident, const Step& step, const CudaCall& call, int* fault);

  SymbolWatch symbols() const;  // those that its grid and arguments depend on
  bool depends_on_ports() const { return depends_on_ports_; }
  bool may_be_empty() const { return may_be_empty_; }
  bool may_start_early() const;
  bool empty() const { return empty_; }  // it has nothing to write in the present frame

  // Whether the grid or the arguments changed. An empty launch keeps those that it had.
  bool update(const RunFrame& frame);

  void enqueue(CUstream stream, bool early);
  // Gives a node that enqueue() made the present grid and arguments.
  void patch(CUgraphExec graph, CUgraphNode node);

 private:
  void fill(const CudaCall::Field& field, const RunFrame& frame, std::byte* to) const;

  const Resident& resident_;
  const Step& step_;
  const CudaCall& call_;
  int* fault_;
  bool depends_on_ports_ = false;
  bool may_be_empty_ = false;

  bool empty_ = false;
  std::array<unsigned, 3> grid_ = {};
  std::vector<std::byte> arguments_;
};

}  // namespace tare::cuda
