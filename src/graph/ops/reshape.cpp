#include "graph/ops/reshape.h"

#include <algorithm>

#include "graph/rules.h"

namespace tare::ops {
namespace {

std::vector<int> long_axes(const Shape& shape) {
  std::vector<int> axes;
  for (int i = 0; i < std::ssize(shape); ++i) {
    if (shape[i] != 1) axes.push_back(i);
  }
  return axes;
}

// The window on these axes as one run of their elements, if it is one.
std::optional<Range> flatten(const Shape& shape, const std::vector<int>& axes, const Box& window) {
  Range run = {0, 1};
  for (const int axis : axes) {
    if (run.size() == 1) {
      run = {run.begin * shape[axis] + window[axis].begin,
             run.begin * shape[axis] + window[axis].end};
    } else if (is_whole(window[axis], shape[axis])) {
      run = {run.begin * shape[axis], run.end * shape[axis]};
    } else {
      return std::nullopt;
    }
  }
  return run;
}

// The reverse: narrows `box` on these axes to the run, if it is a window of them.
bool unflatten(const Shape& shape, std::span<const int> axes, const Range& run, Box& box) {
  if (axes.empty()) return run == Range{0, 1};
  Dim inner = 1;
  for (const int axis : axes.subspan(1)) inner *= shape[axis];
  const Dim first = floor_div(run.begin, inner);
  if (run.begin % inner == 0 && run.end % inner == 0) {
    box[axes[0]] = {first, floor_div(run.end, inner)};
    return true;
  }
  if (first != floor_div(run.end - 1, inner)) return false;
  box[axes[0]] = {first, first + 1};
  return unflatten(shape, axes.subspan(1), {run.begin - first * inner, run.end - first * inner},
                   box);
}

}  // namespace

std::vector<AxisGroup> match_axes(const Shape& from, const Shape& to) {
  const std::vector<int> a = long_axes(from);
  const std::vector<int> b = long_axes(to);
  std::vector<AxisGroup> groups;
  Dim from_count = 1;
  Dim to_count = 1;
  for (size_t i = 0, j = 0; i < a.size() || j < b.size();) {
    if (from_count == to_count) {
      groups.emplace_back();
      from_count = to_count = 1;
    }
    if (j == b.size() || (i < a.size() && from_count.at_max() <= to_count.at_max())) {
      groups.back().from.push_back(a[i]);
      from_count *= from[a[i++]];
    } else {
      groups.back().to.push_back(b[j]);
      to_count *= to[b[j++]];
    }
  }
  return groups;
}

Shape Reshape::signature() const { return shape; }

std::vector<TensorType> Reshape::infer(std::span<const TensorType> inputs,
                                       Requirements& require) const {
  expect_inputs(inputs, 1, 1);
  const Dim from = element_count(inputs[0].shape);
  const Dim to = element_count(shape);
  if (from.at_max() != to.at_max()) {
    fail("cannot reshape {} ({} elements) to {} ({})", text(inputs[0].shape), from.at_max(),
         text(shape), to.at_max());
  }
  require.equal(from, to, "the numbers of elements before and after a reshape");
  return {{inputs[0].type, shape}};
}

void Reshape::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                        SymbolValues /*symbols*/) const {
  const std::span<std::byte> bytes = inputs[0].bytes();
  std::copy(bytes.begin(), bytes.end(), outputs[0].bytes().begin());
}

std::optional<Tile> Reshape::tile(std::span<const Shape> inputs, const Shape& output,
                                  const Box& window) const {
  Box x = whole(inputs[0]);
  if (window == whole(output)) return Tile{shared_from_this(), {x}};
  if (element_count(output) == 0) return std::nullopt;
  for (size_t i = 0; i < output.size(); ++i) {
    if (output[i] == 1 && !is_whole(window[i], 1)) return std::nullopt;
  }
  for (const AxisGroup& group : match_axes(inputs[0], output)) {
    const auto uncut = [&](int axis) { return is_whole(window[axis], output[axis]); };
    if (std::all_of(group.to.begin(), group.to.end(), uncut)) continue;
    const std::optional<Range> run = flatten(output, group.to, window);
    if (!run || !unflatten(inputs[0], group.from, *run, x)) return std::nullopt;
  }
  return Tile{make_op<Reshape>({shape_of(window)}), {x}};
}

std::optional<Layout> Reshape::view(const Shape& input, const Layout& layout) const {
  Layout result{dense_strides(shape), layout.offset};
  if (element_count(shape) == 0) return result;
  for (const auto& [from, to] : match_axes(input, shape)) {
    for (size_t i = 1; i < from.size(); ++i) {
      if (layout.strides[from[i - 1]] != layout.strides[from[i]] * input[from[i]])
        return std::nullopt;
    }
    Dim stride = from.empty() ? 1 : layout.strides[from.back()];
    for (size_t i = to.size(); i-- > 0; stride *= shape[to[i]]) result.strides[to[i]] = stride;
  }
  // An axis of extent 1 may have any stride. The one that continues its neighbour stays aligned.
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] != 1) continue;
    result.strides[i] = i + 1 < shape.size() ? result.strides[i + 1] * shape[i + 1] : 1;
  }
  return result;
}

}  // namespace tare::ops
