#include "passes/after.h"

#include "base/failure.h"

namespace tare::test {

Graph after_passes(const Graph& model, const PassOptions& options, double tolerance) {
  Graph graph = model;
  run_passes(graph, options);
  for (const Dims& symbols : trial_symbols(model)) {
    const std::vector<Array> inputs = random_inputs(model, symbols);
    std::vector<Array> outputs = evaluate(graph, inputs);
    outputs.resize(model.outputs.size());
    EXPECT_TRUE(matches(outputs, evaluate(model, inputs), tolerance)) << steps_of(graph);
  }
  return graph;
}

std::string steps_of(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes) {
    if (!node.op->is_view())
      names += fmt::format("{}{}", names.empty() ? "" : " ", node.op->name());
  }
  return names;
}

const Node& step(const Graph& graph, int number) {
  for (const Node& node : graph.nodes) {
    if (!node.op->is_view() && number-- == 0) return node;
  }
  fail("there are too few steps: {}", steps_of(graph));
}

}  // namespace tare::test
