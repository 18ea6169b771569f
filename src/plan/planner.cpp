#include "plan/planner.h"

#include "plan/arena.h"

namespace tare::plan {

Plan make_plan(const Graph& graph, Backend& backend, const TacticRules& rules,
               const Program& header) {
  Plan plan = lower(graph, backend, rules, header);
  reuse_in_place(plan);
  assign_offsets(plan.program);
  return plan;
}

void make_calls(Plan& plan) {
  for (size_t i = 0; i < plan.origins.size(); ++i) {
    if (plan.origins[i].call) plan.program.steps[i].call = plan.origins[i].call();
  }
}

}  // namespace tare::plan
