#include "plan/search/regions.h"

#include <map>

#include "graph/ops/concat.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/slice.h"
#include "graph/rules.h"
#include "plan/lower/formats.h"

namespace tare::plan {
namespace {

ValueId append_value(Graph& graph, Value value) {
  graph.values.push_back(std::move(value));
  return static_cast<ValueId>(graph.values.size()) - 1;
}

// Nodes are appended unchecked: a tile's shapes are known, and it must not be folded.
ValueId append_node(Graph& graph, Node node, Value output) {
  node.outputs = {append_value(graph, std::move(output))};
  graph.nodes.push_back(std::move(node));
  return graph.nodes.back().outputs[0];
}

const Shape& last_shape(const Graph& graph, const Region& region) {
  return graph[graph.nodes[region.end - 1].outputs[0]].shape;
}

Value part_of(const Value& value, const Box& window) {
  return {{value.type, shape_of(window)}, value.name};
}

// Builds the parts of regions of `from` into `to`, which starts with the same values.
class Cutter {
 public:
  explicit Cutter(const Graph& from) : from_(from), to_(from), last_readers_(last_readers(from)) {
    to_.nodes.clear();
  }

  Graph cut(std::span<const Region> regions) && {
    auto next = from_.nodes.begin();
    for (const Region& region : regions) {
      if (region.end > from_.nodes.size()) break;
      to_.nodes.insert(to_.nodes.end(), next, from_.nodes.begin() + region.begin);
      next = from_.nodes.begin() + (cut_region(region) ? region.end : region.begin);
    }
    to_.nodes.insert(to_.nodes.end(), next, from_.nodes.end());
    return std::move(to_);
  }

  std::optional<Graph> cut_first(const Region& region) && {
    Shares shares;
    if (!append_part(region, 0, shares)) return std::nullopt;
    for (const auto& [node, values] : shares) {
      for (Graph::Port& output : to_.outputs) {
        if (output.value == from_.nodes[node].outputs[0]) output.value = values[0];
      }
    }
    return std::move(to_);
  }

 private:
  using Shares = std::map<int, std::vector<ValueId>>;  // by the node whose output they make up
  struct Computed {
    ValueId value;
    Box window;
  };

  bool cut_region(const Region& region) {
    if (region.axis >= last_shape(from_, region).size() || part_count(from_, region) < 2)
      return false;
    const size_t kept = to_.nodes.size();
    Shares shares;
    for (int64_t number = 0; number < part_count(from_, region); ++number) {
      if (append_part(region, number, shares)) continue;
      to_.nodes.resize(kept);
      return false;
    }
    for (auto& [index, values] : shares) {
      const Node& node = from_.nodes[index];
      to_.nodes.push_back({.op = make_op<ops::Concat>({region.axis}),
                           .inputs = std::move(values),
                           .outputs = node.outputs,
                           .sources = node.sources});
    }
    return true;
  }

  bool append_part(const Region& region, int64_t number, Shares& shares) {
    Part part(from_, last_readers_, region, number);
    std::vector<Part::Task> tasks(region.end - region.begin);
    for (int index = region.end - 1; index >= region.begin; --index) {
      std::optional<Part::Task> task = part.add(index);
      if (!task) return false;
      tasks[index - region.begin] = *std::move(task);
    }
    computed_.clear();
    for (int index = region.begin; index < region.end; ++index) {
      const Node& node = from_.nodes[index];
      const Part::Task& task = tasks[index - region.begin];
      append_task(node, task);
      if (task.yield) shares[index].push_back(share(node, task));
    }
    return true;
  }

  void append_task(const Node& node, const Part::Task& task) {
    Node part{.op = task.tile.op,
              .epilogue = task.tile.epilogue,
              .sources = node.sources,
              .arithmetic = node.arithmetic};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      part.inputs.push_back(window_of(node.inputs[i], task.tile.inputs[i], node));
    }
    for (size_t i = 0; i < node.operands.size(); ++i) {
      part.operands.push_back(window_of(node.operands[i], task.tile.operands[i], node));
    }
    const ValueId output = node.outputs[0];
    computed_[output] = {append_node(to_, std::move(part), part_of(from_[output], task.window)),
                         task.window};
  }

  // A share that is cut from something larger is copied out, so that the larger thing can die.
  ValueId share(const Node& node, const Part::Task& task) {
    const ValueId value = window_of(node.outputs[0], *task.yield, node);
    const bool is_cut = task.window != *task.yield || node.op->as<ops::Slice>() != nullptr;
    return is_cut ? append_copy(to_, value, node.sources) : value;
  }

  ValueId window_of(ValueId id, Box window, const Node& reader) {
    if (const auto found = computed_.find(id); found != computed_.end()) {
      id = found->second.value;
      for (size_t axis = 0; axis < window.size(); ++axis) {
        const Dim& origin = found->second.window[axis].begin;
        window[axis] = {window[axis].begin - origin, window[axis].end - origin};
      }
    }
    if (window == whole(to_[id].shape)) return id;
    const OpPtr slice = ops::slice_of(window);
    if (to_[id].constant && is_constant(slice->signature()))
      return constant_slice(id, slice, window);
    return append_node(to_, {.op = slice, .inputs = {id}, .sources = reader.sources},
                       part_of(to_[id], window));
  }

  // Parts that read the same slice of a constant share it, so that it is stored once.
  ValueId constant_slice(ValueId id, const OpPtr& slice, const Box& window) {
    const auto [entry, is_new] =
        slices_.try_emplace({to_[id].constant, dims_at_max(slice->signature())});
    if (is_new) {
      Value value = part_of(to_[id], window);
      value.constant =
          Constant::derived({slice, {to_[id].constant}}, value.type, dims_at_max(value.shape));
      entry->second = append_value(to_, std::move(value));
    }
    return entry->second;
  }

  const Graph& from_;
  Graph to_;
  std::vector<int> last_readers_;
  std::unordered_map<ValueId, Computed> computed_;  // in the present part
  std::map<std::pair<ConstantPtr, Dims>, ValueId> slices_;
};

}  // namespace

int64_t part_count(const Graph& graph, const Region& region) {
  return ceil_div(last_shape(graph, region)[region.axis].at_max(), region.step);
}

CutKind kind_of(const Graph& graph, const Region& region) {
  const std::vector<int> last = last_readers(graph);
  Part part(graph, last, region, 0);
  for (int index = region.end - 1; index >= region.begin; --index) {
    const std::vector<ValueId>& inputs = graph.nodes[index].inputs;
    const std::optional<Part::Task> task = part.add(index);
    for (size_t i = 0; task && i < inputs.size(); ++i) {
      const Value& input = graph[inputs[i]];
      if (input.constant && task->tile.inputs[i] != whole(input.shape)) return CutKind::kWeights;
    }
  }
  return region.axis == 0 ? CutKind::kBatch : CutKind::kStripes;
}

std::vector<int> last_readers(const Graph& graph) {
  std::vector<int> last(graph.values.size(), -1);
  for (int index = 0; index < graph.nodes.size(); ++index) {
    for (ValueId read : reads_of(graph.nodes[index])) last[read] = index;
  }
  for (const Graph::Port& output : graph.outputs) {
    last[output.value] = static_cast<int>(graph.nodes.size());
  }
  return last;
}

Part::Part(const Graph& graph, std::span<const int> last_readers, const Region& region,
           int64_t number)
    : graph_(graph),
      last_readers_(last_readers),
      region_(region),
      number_(number),
      whole_(last_shape(graph, region)) {}

std::optional<Box> Part::share_of(const Shape& shape) const {
  const int axis = region_.axis;
  if (axis >= shape.size() || shape[axis].is_constant() != whole_[axis].is_constant()) {
    return std::nullopt;
  }
  const int64_t extent = shape[axis].at_max();
  const auto boundary = [&](int64_t number) -> Dim {
    const int64_t position =
        checked_multiply(number * region_.step, extent) / whole_[axis].at_max();
    if (position >= extent) return shape[axis];
    return position == 0 ? 0 : min(position, shape[axis]);
  };
  Box share = whole(shape);
  share[axis] = {boundary(number_), boundary(number_ + 1)};
  if (share[axis].size().at_max() == 0) return std::nullopt;
  return share;
}

bool Part::ask(std::span<const ValueId> values, const std::vector<Box>& windows) {
  // A part of an extent that is chosen at run time may turn out empty. That is harmless only where
  // every window is a multiple of the part's own, as along a batch.
  const bool may_be_empty = !whole_[region_.axis].is_constant();
  const Range own = may_be_empty ? (*share_of(whole_))[region_.axis] : Range{};
  for (size_t i = 0; i < values.size(); ++i) {
    Box& wanted = wanted_.try_emplace(values[i], windows[i]).first->second;
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      const Range& range = windows[i][axis];
      const Dim& extent = graph_[values[i]].shape[axis];
      if (range.end.at_max() <= range.begin.at_max()) return false;
      if (may_be_empty && !is_whole(range, extent) && !is_constant({range.begin, range.end}) &&
          range.begin * own.end != range.end * own.begin) {
        return false;
      }
      // The bounds of a whole axis and of a part of it need not simplify, and would grow by layer.
      if (is_whole(range, extent)) wanted[axis] = range;
      if (range == wanted[axis] || is_whole(wanted[axis], extent)) continue;
      wanted[axis] = {min(wanted[axis].begin, range.begin), max(wanted[axis].end, range.end)};
    }
  }
  return true;
}

std::optional<Part::Task> Part::add(int index) {
  const Node& node = graph_.nodes[index];
  const ValueId output = node.outputs[0];
  std::optional<Box> yield;
  if (last_readers_[output] >= region_.end) {
    yield = share_of(graph_[output].shape);
    if (!yield || !ask({&output, 1}, {*yield})) return std::nullopt;
  }
  const auto wanted = wanted_.find(output);
  if (wanted == wanted_.end()) return std::nullopt;
  Box window = std::move(wanted->second);
  std::optional<NodeTile> tile = tile_node(graph_, node, window);
  if (!tile || !ask(node.inputs, tile->inputs) || !ask(node.operands, tile->operands)) {
    return std::nullopt;
  }
  return Task{std::move(window), std::move(yield), *std::move(tile)};
}

Graph cut_regions(const Graph& graph, std::span<const Region> regions) {
  return Cutter(graph).cut(regions);
}

std::optional<Graph> first_part(const Graph& graph, const Region& region) {
  return Cutter(graph).cut_first(region);
}

ValueId append_copy(Graph& graph, ValueId value, const std::vector<std::string>& sources) {
  Node copy{.op = make_op<ops::Elementwise>({graph[value].shape}),
            .operands = {value},
            .sources = sources};
  copy.epilogue.operand(0, graph[value].type);
  return append_node(graph, std::move(copy), {graph[value], graph[value].name});
}

}  // namespace tare::plan
