#include "plan/lower/custom.h"

namespace tare {

Needs custom_needs(const Graph& graph, const Node& node) {
  const auto& custom = *node.op->as<ops::Custom>();
  const auto plain = [&](ValueId value, DataType type) {
    return Need{.order = row_major(graph[value].rank()), .type = type, .dense = true};
  };
  Needs needs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    needs.inputs.push_back(plain(node.inputs[i], custom.input_types[i]));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    needs.outputs.push_back(plain(node.outputs[i], custom.outputs[i].type));
  }
  return needs;
}

Tactic custom_tactic(const Problem& problem, const Target& target) {
  const auto& custom = *problem.op->as<ops::Custom>();
  return {.name = "custom/" + custom.type,
          .seconds = problem.bytes() / target.memory_bandwidth,
          .scratch_bytes = custom.scratch_bytes,
          .call = [op = problem.op, &custom] {
            return CustomCall{custom.type, custom.state};
          }};
}

}  // namespace tare
