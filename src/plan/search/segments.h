// The ways to run a stretch of a graph, whole or in parts, each with its memory and time.
#pragma once

#include <vector>

#include "plan/search/sweep.h"

namespace tare::plan {

// In the order of their ends. `plan` is the graph as lower() leaves it. Unless it `is_thorough`,
// regions have one pass and one axis, and carry nothing over.
std::vector<Segment> find_segments(const Graph& graph, Plan plan, const Backend& backend,
                                   TileCosts& costs, bool is_thorough);

}  // namespace tare::plan
