// The order in which a graph's branches run.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace tare::plan {

// The same nodes, a branch at a time, and first the branch that needs most while it runs and leaves
// least behind. Nothing unless that keeps clearly less alive than the model's own order does.
std::optional<Graph> reorder(const Graph& graph);

}  // namespace tare::plan
