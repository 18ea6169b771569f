// A graph for one value of a symbol, so that layouts and kernels can be chosen for that.
#pragma once

#include "graph/graph.h"

namespace tare::plan {

// It has the same nodes, and is right only in runs where the symbol has that value.
Graph assuming(Graph graph, int symbol, int64_t value);

}  // namespace tare::plan
