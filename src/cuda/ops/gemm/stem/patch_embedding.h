// The first layer of a vision transformer: a convolution of few channels whose windows are large
// and do not overlap.
#pragma once

#include "engine/target.h"
#include "graph/graph.h"

namespace tare::cuda {

// Makes each window one pixel of many channels, which tensor cores can load.
void flatten_patches(Graph& graph, const Target& target);

}  // namespace tare::cuda
