#include "plan/cut/region.h"

#include <algorithm>

#include "graph/ops/elementwise.h"
#include "graph/ops/reshape.h"
#include "graph/ops/transpose.h"
#include "plan/cut/clipping.h"
#include "plan/lower/formats.h"

namespace tare::plan {

ValueId lead_of(const Graph& graph, const Region& region) {
  const Node& last = graph.nodes[region.end - 1];
  return region.sums ? last.inputs[0] : last.outputs[0];
}

Grid::Grid(const Graph& graph, const Region& region)
    : region_(region),
      lead_(graph[lead_of(graph, region)].shape),
      rows_(ceil_div(lead_[region.axis].at_max(), region.step)) {}

bool Grid::is_open() const {
  return !lead_[region_.axis].is_constant() ||
         (region_.columns > 1 && !lead_[region_.axis + 1].is_constant());
}

bool Grid::divides(const Shape& shape, int axis) const {
  const int last = region_.columns > 1 ? axis + 1 : axis;
  if (axis < 0 || last >= shape.size() || shape[axis].at_max() < rows_) return false;
  if (is_clipped()) return true;
  return shape[axis].is_constant() != is_open() && (last == axis || shape[last].is_constant());
}

std::optional<Box> Grid::share(const Shape& shape, int axis, int64_t part, int64_t granule) const {
  const auto row = [&](int64_t number) {
    const int64_t position = checked_multiply(number * region_.step, shape[axis].at_max()) /
                             lead_[region_.axis].at_max();
    return number == rows_ ? shape[axis] : clip(position / granule * granule, shape[axis]);
  };
  Box share = whole(shape);
  share[axis] = {row(part % rows_), row(part % rows_ + 1)};
  if (region_.columns > 1) {
    const Dim& width = shape[axis + 1];
    const auto column = [&](int64_t number) {
      return clip(number * width.at_max() / region_.columns, width);
    };
    share[axis + 1] = {column(part / rows_), column(part / rows_ + 1)};
  }
  return is_void(share) ? std::nullopt : std::optional(share);
}

int64_t Grid::advance(const Dim& extent) const {
  return ceil_div(checked_multiply(region_.step, extent.at_max()), lead_[region_.axis].at_max());
}

int64_t granule_of(const Graph& graph, std::span<const int> writers, ValueId value, int axis) {
  constexpr int kFurthest = 12;  // nodes
  for (int i = 0; i < kFurthest && writers[value] >= 0; ++i) {
    const Node& node = graph.nodes[writers[value]];
    const std::vector<ValueId> reads = reads_of(node);
    if (reads.empty()) break;
    const Shape& from = graph[reads[0]].shape;
    const Shape& to = graph[value].shape;
    value = reads[0];
    if (const auto* transpose = node.op->as<ops::Transpose>()) {
      axis = transpose->order[axis];
    } else if (node.op->as<ops::Reshape>() != nullptr) {
      const std::vector<ops::AxisGroup> groups = ops::match_axes(from, to);
      const auto group = std::find_if(groups.begin(), groups.end(), [&](const ops::AxisGroup& g) {
        return g.to == std::vector{axis} && !g.from.empty();
      });
      if (group == groups.end()) break;
      if (group->from.size() > 1) return to[axis].at_max() / from[group->from[0]].at_max();
      axis = group->from[0];
    } else if (from.size() != to.size() || from[axis] != to[axis]) {
      break;
    }
  }
  return 1;
}

Flow::Flow(const Graph& graph)
    : writers(graph.values.size(), -1), last_readers(graph.values.size(), -1) {
  for (int index = 0; index < graph.nodes.size(); ++index) {
    for (ValueId read : reads_of(graph.nodes[index])) last_readers[read] = index;
    for (ValueId output : graph.nodes[index].outputs) writers[output] = index;
  }
  for (const Graph::Port& output : graph.outputs) {
    last_readers[output.value] = static_cast<int>(graph.nodes.size());
  }
}

ValueId append_value(Graph& graph, Value value) {
  graph.values.push_back(std::move(value));
  return static_cast<ValueId>(graph.values.size()) - 1;
}

ValueId append_node(Graph& graph, Node node, Value output) {
  node.outputs = {append_value(graph, std::move(output))};
  graph.nodes.push_back(std::move(node));
  return graph.nodes.back().outputs[0];
}

ValueId append_copy(Graph& graph, ValueId value, const std::vector<std::string>& sources) {
  Node copy{.op = make_op<ops::Elementwise>({graph[value].shape}),
            .operands = {value},
            .sources = sources};
  copy.epilogue.operand(0, graph[value].type);
  return append_node(graph, std::move(copy), part_of(graph[value], whole(graph[value].shape)));
}

Value part_of(Value value, const Box& window) {
  value.shape = shape_of(window);
  value.constant = nullptr;
  return value;
}

}  // namespace tare::plan
