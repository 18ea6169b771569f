// One window of a whole node: its operator's tile, with the epilogue and its operands.
#pragma once

#include "graph/graph.h"

namespace tare {

struct NodeTile {
  OpPtr op;
  std::vector<Box> inputs;
  Formula epilogue;  // positions in it still count from the start of the whole output
  std::vector<Box> operands;
};

// Nothing if the window cuts an axis that must stay whole, or if the node has several outputs.
std::optional<NodeTile> tile_node(const Graph& graph, const Node& node, const Box& window);
std::optional<NodeTile> tile_node(const Op& op, std::span<const Shape> inputs,
                                  const Formula& epilogue, std::span<const Shape> operands,
                                  const Shape& output, const Box& window);

}  // namespace tare
