#include "plan/cut/part.h"

#include <algorithm>

#include "graph/ops/elementwise.h"
#include "graph/ops/pad.h"
#include "graph/ops/resize.h"
#include "graph/rules.h"
#include "plan/cut/clipping.h"
#include "plan/cut/sums.h"
#include "plan/lower/formats.h"
#include "plan/lower/strides.h"

namespace tare::plan {
namespace {

constexpr size_t kMostWindows = 4;  // of one value

bool are_apart(const Box& a, const Box& b, const Shape& shape) {
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis].end.at_max() < b[axis].begin.at_max() ||
        b[axis].end.at_max() < a[axis].begin.at_max()) {
      return is_fixed(a, shape) && is_fixed(b, shape);
    }
  }
  return false;
}

void include(Box& window, const Box& other, const Shape& shape) {
  for (size_t axis = 0; axis < window.size(); ++axis) {
    Range& range = window[axis];
    const Dim& extent = shape[axis];
    // The bounds of a whole axis and of a part of it need not simplify, and would grow by layer.
    if (is_whole(other[axis], extent)) range = other[axis];
    if (range == other[axis] || is_whole(range, extent)) continue;
    const auto [begin, end] = other[axis];
    if (is_fixed({range, other[axis]}, {extent, extent})) {
      range = {clip(std::min(range.begin.at_max(), begin.at_max()), extent),
               clip(std::max(range.end.at_max(), end.at_max()), extent)};
    } else {
      range = {min(range.begin, begin), max(range.end, end)};
    }
  }
}

}  // namespace

bool is_carried(const Graph& graph, const Node& node) {
  const Op& op = *node.op;
  if (op.is_view()) return false;
  if (!op.as<ops::Elementwise>() && !op.as<ops::Resize>() && !op.as<ops::Pad>()) return true;
  const Shape& shape = graph[node.outputs[0]].shape;
  const auto large = std::count_if(node.operands.begin(), node.operands.end(),
                                   [&](ValueId operand) { return graph[operand].shape == shape; });
  return large + node.inputs.size() > 1;
}

bool contains(const Range& outer, const Range& inner) {
  return outer.begin.at_max() <= inner.begin.at_max() && inner.end.at_max() <= outer.end.at_max();
}

bool contains(const Box& outer, const Box& inner) {
  return std::equal(outer.begin(), outer.end(), inner.begin(),
                    [](const Range& a, const Range& b) { return contains(a, b); });
}

int64_t volume(const Box& window) {
  int64_t count = 1;
  for (const Range& range : window) count *= range.end.at_max() - range.begin.at_max();
  return count;
}

const Box& Part::Task::hull(size_t read) const {
  if (!hulls.empty()) return hulls[read];
  return read < tile.inputs.size() ? tile.inputs[read] : tile.operands[read - tile.inputs.size()];
}

std::span<const Box> Part::wanted(ValueId value) const {
  const auto found = wanted_.find(value);
  return found == wanted_.end() ? std::span<const Box>() : found->second;
}

// A part of a batch that is chosen at run time may turn out empty. That is harmless where every
// window is a multiple of the part's own.
bool Part::is_safe_when_empty(const Range& range, const Dim& extent) const {
  if (!grid_.is_open() || grid_.is_clipped() || is_whole(range, extent)) return true;
  if (is_constant({range.begin, range.end})) return true;
  const Range own = grid_.share(grid_.lead(), 0, number_).value()[0];
  return range.begin * own.end == range.end * own.begin;
}

bool Part::want(ValueId value, Box window) {
  const Shape& shape = graph_[value].shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Range& range = window[axis];
    if (range.end.is_constant() && range.begin.is_constant()) continue;
    // Nearly all of an axis that is not cut, or all of it in other words.
    const bool moves_with_batch = axis == 0 && grid_.is_open() && !grid_.is_clipped();
    if (range.begin == 0 && range.end.at_max() == shape[axis].at_max()) range.end = shape[axis];
    if (is_safe_when_empty(range, shape[axis])) continue;
    if (moves_with_batch) return false;
    range = {0, shape[axis]};
  }
  std::vector<Box>& windows = wanted_[value];
  for (size_t i = windows.size(); i-- > 0;) {
    if (windows.size() < kMostWindows && are_apart(window, windows[i], shape)) continue;
    include(window, windows[i], shape);
    windows.erase(windows.begin() + static_cast<ptrdiff_t>(i));
    i = windows.size();
  }
  const auto later = std::find_if(windows.begin(), windows.end(), [&](const Box& other) {
    return std::lexicographical_compare(
        window.begin(), window.end(), other.begin(), other.end(),
        [](const Range& a, const Range& b) { return a.begin.at_max() < b.begin.at_max(); });
  });
  windows.insert(later, std::move(window));
  return true;
}

// What of the window no earlier part has computed.
std::optional<Box> Part::uncomputed(ValueId value, Box window) {
  if (!is_fixed(window, graph_[value].shape)) return window;
  const auto [entry, is_first] = progress_->try_emplace(value, window);
  Box& done = entry->second;
  if (is_first) return window;
  if (contains(done, window)) return std::nullopt;
  const auto axis =
      std::mismatch(window.begin(), window.end(), done.begin()).first - window.begin();
  const int64_t begin = window[axis].begin.at_max();
  const bool continues =
      std::equal(window.begin() + axis + 1, window.end(), done.begin() + axis + 1) &&
      done[axis].begin.at_max() <= begin && begin <= done[axis].end.at_max();
  if (!continues) return done = window;
  window[axis].begin = std::exchange(done[axis].end, window[axis].end);
  return window;
}

std::optional<Part::Task> Part::task_for(const Node& node, Box window) {
  if (grid_.is_clipped()) {
    std::optional<ClippedTile> clipped = tile_clipped(graph_, node, window);
    if (!clipped) return std::nullopt;
    return Task{std::move(window), std::move(clipped->tile), std::move(clipped->hulls)};
  }
  std::optional<NodeTile> tile = tile_node(graph_, node, window);
  if (!tile) return std::nullopt;
  return Task{std::move(window), *std::move(tile)};
}

bool Part::want_reads(const Node& node, const Task& task) {
  const size_t inputs = node.inputs.size();
  for (size_t i = 0; i < inputs + task.tile.operands.size(); ++i) {
    const ValueId value = i < inputs ? node.inputs[i] : node.operands[i - inputs];
    if (is_void(task.hull(i))) {
      if (!is_concat(node) || !is_empty(shape_of(task.tile.inputs[i]))) return false;
    } else if (!graph_[value].constant && !want(value, task.hull(i))) {
      return false;
    }
  }
  return true;
}

std::optional<Part::Work> Part::add(const Node& node, const Role& role) {
  const ValueId output = node.outputs[0];
  const bool has_share = number_ >= 0 && role.pass == pass_ && role.axis >= 0;
  Work work;
  if (role.kind == Role::Kind::kSummed && has_share) {
    const Shape& input = graph_[node.inputs[0]].shape;
    if (const std::optional<Box> share = grid_.share(input, role.axis, number_, role.granule)) {
      work.tasks.push_back({whole(graph_[output].shape), partial_tile(graph_, node, *share)});
    }
  } else if (role.kind == Role::Kind::kStriped) {
    if (has_share) work.yield = grid_.share(graph_[output].shape, role.axis, number_);
    if (work.yield && !want(output, *work.yield)) return std::nullopt;
    for (const Box& wanted : wanted(output)) {
      const bool carries = progress_ != nullptr && is_carried(graph_, node);
      std::optional<Box> window = carries ? uncomputed(output, wanted) : wanted;
      if (!window) continue;
      std::optional<Task> task = task_for(node, *std::move(window));
      if (!task) return std::nullopt;
      work.tasks.push_back(*std::move(task));
    }
  }
  for (const Task& task : work.tasks) {
    if (!want_reads(node, task)) return std::nullopt;
  }
  return work;
}

}  // namespace tare::plan
