#include "builder/stall.h"

#include <algorithm>
#include <map>

#include "base/units.h"
#include "graph/tiling.h"
#include "plan/cut/clipping.h"
#include "plan/cut/part.h"
#include "plan/cut/sums.h"
#include "plan/lower/formats.h"
#include "plan/memory/placement.h"

namespace tare {
namespace {

std::string label_of(const Node& node) {
  return node.sources.empty() ? std::string(node.op->name())
                              : fmt::format("'{}' ({})", node.sources[0], node.op->name());
}

// Whether half of some axis of the node's output can be had from less than all of `read`; with no
// `read`, whether it can be had at all.
bool can_halve(const Graph& graph, const Node& node, std::optional<ValueId> read) {
  if (node.outputs.size() != 1) return false;
  const Shape& shape = graph[node.outputs[0]].shape;
  const std::vector<ValueId> reads = plan::reads_of(node);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].at_max() < 2) continue;
    Box half = whole(shape);
    half[axis].end = plan::clip(shape[axis].at_max() / 2, shape[axis]);
    std::optional<NodeTile> tile = tile_node(graph, node, half);
    if (!tile) continue;
    tile->inputs.insert(tile->inputs.end(), tile->operands.begin(), tile->operands.end());
    bool reads_less = true;
    for (size_t i = 0; i < reads.size(); ++i) {
      reads_less &= reads[i] != read ||
                    plan::volume(tile->inputs[i]) < plan::volume(whole(graph[reads[i]].shape));
    }
    if (reads_less) return true;
  }
  return !plan::summed_axes(graph, node).empty();
}

std::string reason_for(const Graph& graph, const std::string& name, int64_t bytes) {
  if (name.starts_with("scratch of ")) return "no tactic for that layer needs less";
  auto value = std::find_if(graph.values.begin(), graph.values.end(),
                            [&](const Value& one) { return one.name == name; });
  // A value with no name of its own goes by its layer's.
  for (const Node& node : graph.nodes) {
    if (node.sources.empty() || node.sources[0] != name || node.op->is_view()) continue;
    if (!node.outputs.empty() && graph[node.outputs[0]].name.empty()) {
      value = graph.values.begin() + node.outputs[0];
    }
  }
  if (value != graph.values.end() && value->constant) {
    return "these are weights that one step reads together";
  }
  if (value == graph.values.end() || bytes * 2 <= plan::bytes_of(*value)) {
    return "it is in parts, and smaller ones would add more in steps and overlap than they save";
  }
  const auto id = static_cast<ValueId>(value - graph.values.begin());
  std::vector<ValueId> seen = {id};  // with its views
  const Node* last = nullptr;
  for (const Node& node : graph.nodes) {
    if (std::count(node.outputs.begin(), node.outputs.end(), id) > 0 &&
        !can_halve(graph, node, {})) {
      return label_of(node) + " computes all of it at once";
    }
    for (const ValueId read : plan::reads_of(node)) {
      if (std::count(seen.begin(), seen.end(), read) == 0) continue;
      if (!can_halve(graph, node, read)) return label_of(node) + " needs all of it";
      if (node.op->is_view()) seen.push_back(node.outputs[0]);
      last = &node;
    }
  }
  return fmt::format(
      "it is kept for {}, as the layers between can be neither cut with it nor run "
      "again in less",
      last != nullptr ? label_of(*last) : "an output");
}

}  // namespace

std::string explain_stall(const Graph& graph, const Program& program) {
  std::vector<plan::Block> blocks;
  for (const Buffer& buffer : program.buffers) {
    if (buffer.space == Space::kArena) blocks.push_back({buffer.first, buffer.last, buffer.bytes});
  }
  if (blocks.empty()) return "";
  const std::vector<int64_t> live =
      plan::live_bytes(blocks, static_cast<int>(program.steps.size()));
  const auto step = std::max_element(live.begin(), live.end()) - live.begin();
  std::map<std::string, int64_t> alive;  // a tensor's pieces have its name
  for (const Buffer& buffer : program.buffers) {
    if (buffer.space != Space::kArena || buffer.first > step || buffer.last < step) continue;
    alive[buffer.name] += buffer.bytes;
  }
  if (alive.empty()) return "";
  const auto& [name, bytes] = *std::max_element(
      alive.begin(), alive.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
  return fmt::format("Activations peak at '{}', where the largest is '{}' ({}): {}.\n",
                     program.steps[step].name, name, size_text(bytes),
                     reason_for(graph, name, bytes));
}

}  // namespace tare
