// The same work on as few axes as possible: longer runs, and fewer divisions to find a position.
#pragma once

#include "plan/lower/backend.h"

namespace tare::cuda {

struct MergedAxes {
  Problem problem;
  std::vector<int64_t> kinds;  // for each of its axes
};

// For a problem whose tensors all have one rank. The axes come in the memory order of the view
// `lead`, and neighbours of the same kind become one where every tensor allows it. Each tensor gets
// the lead's shape, with stride 0 where it had one element. An epilogue that counts positions keeps
// the axes as they are.
MergedAxes merge_axes(Problem problem, int lead, std::vector<int64_t> kinds);

}  // namespace tare::cuda
