// The planner's front door.
#pragma once

#include "plan/lower.h"

namespace tare::plan {

// A plan whose buffers are placed. `header` is as lower() takes it.
Plan make_plan(const Graph& graph, Backend& backend, const TacticRules& rules,
               const Program& header);

// Asks the chosen tactics for their calls.
void make_calls(Plan& plan);

}  // namespace tare::plan
