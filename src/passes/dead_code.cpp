#include <algorithm>

#include "graph/ops/control.h"
#include "passes/each.h"

namespace tare::passes {

void remove_dead_code(Graph& graph) {
  std::vector<bool> live(graph.values.size());
  const auto each_port = [&](auto visit) {
    for (Graph::Port& port : graph.inputs) visit(port.value);
    for (Graph::Port& port : graph.outputs) visit(port.value);
    for (Graph::Count& count : graph.counts) visit(count.value);
  };
  const auto each_value = [](Node& node, auto visit) {
    for (auto* ids : {&node.inputs, &node.operands, &node.outputs}) {
      for (ValueId& id : *ids) visit(id);
    }
  };
  const auto is_dead = [&](const Node& node) {
    return node.op->as<ops::Measure>() == nullptr &&
           std::none_of(node.outputs.begin(), node.outputs.end(),
                        [&](ValueId id) { return live[id]; });
  };
  const auto mark = [&](ValueId id) { live[id] = true; };
  each_port(mark);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!is_dead(*node)) each_value(*node, mark);
  }
  std::erase_if(graph.nodes, is_dead);

  std::vector<Value> values;
  std::vector<ValueId> numbers(live.size());
  for (size_t id = 0; id < live.size(); ++id) {
    numbers[id] = static_cast<ValueId>(values.size());
    if (live[id]) values.push_back(std::move(graph.values[id]));
  }
  graph.values = std::move(values);
  const auto renumber = [&](ValueId& id) { id = numbers[id]; };
  each_port(renumber);
  for (Node& node : graph.nodes) each_value(node, renumber);
}

}  // namespace tare::passes
