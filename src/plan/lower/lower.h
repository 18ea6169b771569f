// From a graph to steps over views of buffers.
#pragma once

#include "plan/lower/backend.h"
#include "plan/lower/choice.h"
#include "plan/lower/plan.h"

namespace tare::plan {

// Nodes run in the graph's order. All weights are resident, and no buffer has an offset yet.
// `header` gives the fields of the program that do not follow from the graph.
Plan lower(const Graph& graph, Backend& backend, const TacticRules& rules, const Program& header);

}  // namespace tare::plan
