#include "plan/cut/clipping.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/ops/reshape.h"
#include "graph/ops/resize.h"
#include "graph/rules.h"
#include "plan/lower/formats.h"

namespace tare::plan {
namespace {

constexpr int64_t kMostTabulated = 4096;  // values of a symbol at which a bound is worked out

// The same expression, simplified for these ranges of its symbols.
Dim rebuilt(const Dim& dim, const std::vector<Symbol>& symbols) {
  if (dim.is_constant()) return dim;
  const Dim::Parts parts = dim.parts();
  if (parts.kind == Dim::Kind::kSymbol) {
    return Dim::symbol(static_cast<int>(parts.value), symbols[parts.value]);
  }
  const Dim a = rebuilt(parts.a, symbols);
  const Dim b = rebuilt(parts.b, symbols);
  switch (parts.kind) {
    case Dim::Kind::kAdd: return a + b;
    case Dim::Kind::kMultiply: return a * b;
    case Dim::Kind::kFloorDiv: return floor_div(a, b);
    case Dim::Kind::kMin: return min(a, b);
    default: return max(a, b);
  }
}

// The shapes at which a window is not empty. Knowing them, algebra finds that a stripe in the
// middle of a tensor has no padding above it, as it does for a tensor of one size.
class Occupied {
 public:
  Occupied(const Graph& graph, const Shape& shape, const Box& window)
      : all_(graph.symbols), symbols_(graph.symbols) {
    for (const Symbol& symbol : all_) top_.push_back(symbol.max);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!window[axis].begin.is_constant()) require_over(shape[axis], window[axis].begin.at_max());
    }
  }

  Dim narrowed(const Dim& dim) const { return rebuilt(dim, symbols_); }
  Shape narrowed(Shape shape) const {
    for (Dim& extent : shape) extent = narrowed(extent);
    return shape;
  }
  std::vector<Shape> narrowed(std::vector<Shape> shapes) const {
    for (Shape& shape : shapes) shape = narrowed(std::move(shape));
    return shapes;
  }

  // Gives the hull of a range that a narrowed tile reads, and makes the range hold at every shape.
  // If it `may_swell`, the range may be longer than it is at the top.
  std::optional<Range> widen(Range& range, const Dim& extent, bool may_swell) const {
    if (range.begin == 0 && range.end == narrowed(extent)) return range = {0, extent};
    int64_t low = range.begin.at_max();
    int64_t high = range.end.at_max();
    const bool is_plain = range.begin.is_constant() && range.end.highest() == high;
    if (!is_plain && !tabulate(range, may_swell, low, high)) return std::nullopt;
    const Dim begin = max(rebuilt(range.begin, all_), low);
    const Dim end = min(min(rebuilt(range.end, all_), extent), high);
    range = {begin, begin + max(end - begin, 0)};
    return Range{clip(low, extent), clip(high, extent)};
  }

 private:
  // Extents rise with their symbols.
  void require_over(const Dim& extent, int64_t position) {
    for (const int index : extent.symbols()) {
      Dims values = top_;
      int64_t& low = symbols_[index].min;
      for (int64_t high = top_[index]; low < high;) {
        values[index] = std::midpoint(low, high);
        if (extent.at(values) > position) {
          high = values[index];
        } else {
          low = values[index] + 1;
        }
      }
    }
  }

  // For a range that moves with the shape, as under a resize to the size of another tensor.
  bool tabulate(const Range& range, bool may_swell, int64_t& low, int64_t& high) const {
    std::set<int> used;
    for (const Dim& bound : {range.begin, range.end}) {
      for (const int index : bound.symbols()) used.insert(index);
    }
    if (used.size() != 1) return false;
    const Symbol& symbol = symbols_[*used.begin()];
    if (symbol.max - symbol.min > kMostTabulated) return false;
    const int64_t planned = high - low;
    Dims values = top_;
    for (int64_t& value = values[*used.begin()]; value >= symbol.min; --value) {
      const int64_t begin = range.begin.at(values);
      const int64_t end = range.end.at(values);
      if (end - begin > planned && !may_swell) return false;
      low = std::min(low, std::max<int64_t>(begin, 0));
      high = std::max(high, end);
    }
    return true;
  }

  const std::vector<Symbol>& all_;
  std::vector<Symbol> symbols_;
  Dims top_;
};

// Finds each range's hull by `settle(range, extent)`, which may rewrite the range.
template <class Settle>
std::optional<ClippedTile> settled(const Graph& graph, const Node& node,
                                   std::optional<NodeTile> tile, Settle settle) {
  if (!tile) return std::nullopt;
  std::vector<Box> hulls;
  const auto settle_all = [&](const std::vector<ValueId>& values, std::vector<Box>& windows) {
    for (size_t i = 0; i < values.size(); ++i) {
      Box& hull = hulls.emplace_back();
      for (size_t axis = 0; axis < windows[i].size(); ++axis) {
        const std::optional<Range> range = settle(windows[i][axis], graph[values[i]].shape[axis]);
        if (!range) return false;
        hull.push_back(*range);
      }
    }
    return true;
  };
  if (!settle_all(node.inputs, tile->inputs) || !settle_all(node.operands, tile->operands)) {
    return std::nullopt;
  }
  return ClippedTile{*std::move(tile), std::move(hulls)};
}

// For an operator that passes its window on as it is, or whose window starts at a constant.
std::optional<ClippedTile> tile_as_it_is(const Graph& graph, const Node& node, const Box& window) {
  const auto settle = [&](Range& range, const Dim& extent) -> std::optional<Range> {
    if (is_whole(range, extent)) return range;
    const int64_t begin = range.begin.at_max();
    const int64_t end = range.end.at_max();
    // Another extent that must be equal may be written otherwise, as h and 2*(h/2) are.
    const bool is_passed_on = std::count(window.begin(), window.end(), range) > 0;
    const bool stays_within = is_fixed(range.end, extent) || range.end.highest() == end;
    if (!is_passed_on && !(is_fixed(range.begin, extent) && stays_within)) return std::nullopt;
    range = {begin, begin + range.size()};
    return Range{clip(begin, extent), clip(end, extent)};
  };
  return settled(graph, node, tile_node(graph, node, window), settle);
}

}  // namespace

Dim clip(int64_t position, const Dim& extent) {
  if (position >= extent.at_max()) return extent;
  if (position <= std::max<int64_t>(extent.lowest(), 0)) return position;
  // So that a stripe of whole rows still divides by their length.
  const int64_t common = std::gcd(position, extent.divisor());
  return min(position / common, floor_div(extent, common)) * common;
}

bool is_fixed(const Dim& bound, const Dim& extent) {
  return bound.is_constant() || bound == clip(bound.at_max(), extent);
}

bool is_fixed(const Box& window, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_fixed(window[axis].begin, shape[axis]) || !is_fixed(window[axis].end, shape[axis])) {
      return false;
    }
  }
  return true;
}

bool is_void(const Box& window) {
  return std::any_of(window.begin(), window.end(),
                     [](const Range& range) { return range.end.at_max() <= range.begin.at_max(); });
}

Box hull_of(const Box& window, const Shape& shape) {
  Box hull;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto& [begin, end] = window[axis];
    const Dim& extent = shape[axis];
    const int64_t low = is_fixed(begin, extent) ? begin.at_max() : begin.lowest();
    const int64_t high = is_fixed(end, extent) ? end.at_max() : end.highest();
    hull.push_back({clip(std::max<int64_t>(low, 0), extent), clip(high, extent)});
  }
  return hull;
}

std::optional<ClippedTile> tile_clipped(const Graph& graph, const Node& node, const Box& window) {
  if (node.outputs.size() != 1) return std::nullopt;
  if (std::optional<ClippedTile> tile = tile_as_it_is(graph, node, window)) return tile;
  // Lowering these two rests on their extents adding up by algebra, at every shape.
  if (is_concat(node) || node.op->as<ops::Reshape>() != nullptr) return std::nullopt;

  const Shape& shape = graph[node.outputs[0]].shape;
  const Occupied occupied(graph, shape, window);
  Box narrow;
  for (const Range& range : window) {
    narrow.push_back({range.begin.at_max(), occupied.narrowed(range.end)});
  }
  // Nothing that a resize reads is copied, so no buffer is sized by its window.
  const bool may_swell = node.op->as<ops::Resize>() != nullptr;
  return settled(
      graph, node,
      tile_node(*node.op, occupied.narrowed(graph.shapes_of(node.inputs)), node.epilogue,
                occupied.narrowed(graph.shapes_of(node.operands)), occupied.narrowed(shape),
                narrow),
      [&](Range& range, const Dim& extent) { return occupied.widen(range, extent, may_swell); });
}

}  // namespace tare::plan
