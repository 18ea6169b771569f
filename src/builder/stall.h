// Why a plan's activations go no lower.
#pragma once

#include <string>

#include "engine/program.h"
#include "graph/graph.h"

namespace tare {

// A line that names the step at which the arena is fullest, what fills it and why that is not cut
// further. Empty if there is no arena. `program` is the smallest plan of `graph`.
std::string explain_stall(const Graph& graph, const Program& program);

}  // namespace tare
