#include "graph/tiling.h"

#include "graph/rules.h"

namespace tare {

std::optional<NodeTile> tile_node(const Op& op, std::span<const Shape> inputs,
                                  const Formula& epilogue, std::span<const Shape> operands,
                                  const Shape& output, const Box& window) {
  ensure(window.size() == output.size(), "a window has its tensor's rank");
  std::optional<Tile> tile = op.tile(inputs, output, window);
  if (!tile) return std::nullopt;
  NodeTile result{std::move(tile->op), std::move(tile->inputs), epilogue, {}};
  for (Term& term : result.epilogue.terms) {
    if (term.fn == Fn::kIndex) term.integer += window[term.index].begin;
  }
  for (const Shape& operand : operands) {
    result.operands.push_back(broadcast_window(operand, window, static_cast<int>(window.size())));
  }
  return result;
}

std::optional<NodeTile> tile_node(const Graph& graph, const Node& node, const Box& window) {
  if (node.outputs.size() != 1) return std::nullopt;
  return tile_node(*node.op, graph.shapes_of(node.inputs), node.epilogue,
                   graph.shapes_of(node.operands), graph[node.outputs[0]].shape, window);
}

}  // namespace tare
