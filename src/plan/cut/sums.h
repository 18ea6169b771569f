// Reductions whose results are gathered from stripes of their input: sums, extremes, moments, and
// matrix products along their depth.
#pragma once

#include "graph/tiling.h"

namespace tare::plan {

// The axes of its first input along which a node can be gathered, if it is such a reduction and its
// result is small beside that input.
std::vector<int> summed_axes(const Graph& graph, const Node& node);

// What the node makes of one window of its first input. It has no epilogue.
NodeTile partial_tile(const Graph& graph, const Node& node, const Box& window);

// Appends the nodes that keep one reduction's running total, in float32.
class RunningTotal {
 public:
  RunningTotal(Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  // `inputs` are those of a partial_tile(), whose operator is `op`.
  void add(OpPtr op, std::vector<ValueId> inputs);
  // Gives the node's own output its value.
  void finish();

 private:
  Value accumulator() const;
  ValueId join_moments(ValueId partial, const Dim& count);

  Graph& graph_;
  const Node& node_;
  ValueId total_ = -1;
  Dim count_ = 0;  // elements behind each result so far
};

}  // namespace tare::plan
