// What every backend answers for a custom layer.
#pragma once

#include "graph/ops/custom.h"
#include "plan/lower/backend.h"

namespace tare {

Needs custom_needs(const Graph& graph, const Node& node);
Tactic custom_tactic(const Problem& problem, const Target& target);

}  // namespace tare
