#include "passes/precision/ports.h"

#include "graph/ops/elementwise.h"
#include "passes/each.h"

namespace tare::passes {

DataType port_type(const Graph& graph, const Graph::Port& port, const PassOptions& options) {
  const auto asked = options.io_types.find(port.name);
  return asked != options.io_types.end() ? asked->second : graph[port.value].type;
}

Node cast_node(const Graph& graph, ValueId from, ValueId to, std::vector<std::string> sources) {
  Formula formula;
  if (is_float(graph[from].type) && wide(graph[from].type) == wide(graph[to].type)) {
    formula.operand(0, wide(graph[from].type));
  } else {
    formula.cast(formula.operand(0, graph[from].type),
                 is_float(graph[to].type) ? wide(graph[to].type) : graph[to].type);
  }
  return {make_op<ops::Elementwise>({graph[from].shape}),
          {},
          formula,
          {from},
          {to},
          std::move(sources)};
}

ValueId add_twin(Graph& graph, ValueId like, DataType type) {
  graph.values.push_back({{type, graph[like].shape}, graph[like].name});
  return static_cast<ValueId>(graph.values.size()) - 1;
}

void cast_ports(Graph& graph, const PassOptions& options) {
  for (auto* ports : {&graph.inputs, &graph.outputs}) {
    for (Graph::Port& port : *ports) {
      const ValueId own = port.value;
      const DataType type = port_type(graph, port, options);
      if (type == graph[own].type || (is_float(type) && wide(type) == wide(graph[own].type)))
        continue;
      port.value = add_twin(graph, own, type);
      if (ports == &graph.inputs) {
        graph.nodes.insert(graph.nodes.begin(), cast_node(graph, port.value, own, {port.name}));
      } else {
        graph.nodes.push_back(cast_node(graph, own, port.value, {port.name}));
      }
    }
  }
}

}  // namespace tare::passes
