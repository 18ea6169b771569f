// How the plain kernels deal out a tensor's positions to threads. See sweep.cuh.
#pragma once

#include <string>

#include "cuda/ops/family.h"

namespace tare::cuda {

constexpr int kSweepThreads = 256;
constexpr int kWarpThreads = 32;

struct Sweep {
  Shape shape;
  std::vector<int> order;  // axes from outermost to innermost
  int axis = 0;            // a thread takes a run of neighbours along this one
  int run = 1;

  Shape extents() const;  // in runs
  Dim count() const { return element_count(extents()); }
  void declare(KernelSource& source) const;
  // A thread, or `team` of them, for each run.
  Launch launch(int team = 1) const;
};

// The axes by falling stride. Those along which the tensor does not vary come first.
std::vector<int> memory_order(const Strided& tensor);
// One element at a time, in the order of the tensor's memory.
Sweep sweep_of(const Strided& tensor);

// The longest run of at most `most` that divides the extent at every shape.
int whole_run(const Dim& extent, int most);
// Extents that are safe to divide by.
Shape at_least_one(Shape extents);
std::vector<int64_t> marks(int rank, std::span<const int> axes);  // 1 on these axes, else 0

// The bytes of the 32-byte sectors that accesses to a tensor touch, when so many threads that are
// neighbours in the sweep each take a run.
double sectors_touched(const Strided& tensor, const Sweep& sweep, int neighbours);

// The time of a kernel that moves the problem's bytes and runs about this many instructions on each
// of `threads`.
double sweep_seconds(const Problem& problem, const Target& target, const Dim& threads,
                     double instructions);

}  // namespace tare::cuda
