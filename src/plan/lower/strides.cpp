#include "plan/lower/strides.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "graph/ops/elementwise.h"
#include "graph/ops/reshape.h"
#include "graph/ops/transpose.h"

namespace tare::plan {
namespace {

bool is_aligned(const Dim& elements, DataType type, int alignment) {
  return elements.divisor() * size_of(type) % alignment == 0;
}

Dim padded(const Dim& elements, DataType type, int alignment) {
  if (is_aligned(elements, type, alignment)) return elements;
  return round_up(elements, Dim(alignment / size_of(type)));
}

}  // namespace

Layout lay_out(const TensorType& tensor, const Format& format) {
  Layout layout{.strides = Shape(tensor.rank())};
  Dim stride = 1;
  for (int i = tensor.rank() - 1; i >= 0; --i) {
    const int axis = format.order[i];
    layout.strides[axis] = stride;
    stride = padded(stride * tensor.shape[axis], tensor.type, format.alignment);
  }
  return layout;
}

int64_t bytes_of(const TensorType& tensor, const Format& format) {
  int64_t bytes = size_of(tensor.type);
  for (int i = tensor.rank() - 1; i >= 0; --i) {
    const int64_t extent = tensor.shape[format.order[i]].at_max();
    bytes = round_up(checked_multiply(bytes, extent), format.alignment);
  }
  return bytes;
}

int64_t bytes_of(const TensorType& tensor) {
  int64_t bytes = size_of(tensor.type);
  for (const Dim& extent : tensor.shape) bytes = checked_multiply(bytes, extent.at_max());
  return bytes;
}

bool is_empty(const Shape& shape) {
  return std::find(shape.begin(), shape.end(), Dim(0)) != shape.end();
}

bool grants_order(const Need& need, const Shape& shape, const Layout& layout) {
  if (need.order.empty()) return true;
  const int inner = need.order.back();
  return shape[inner] == 1 || layout.strides[inner] == 1;
}

bool meets(const Need& need, const TensorType& tensor, const Layout& layout) {
  if (need.type && *need.type != tensor.type) return false;
  if (need.dense) {
    return is_dense(tensor.shape, layout.strides) &&
           alignment_of(tensor, layout) == kWidestAlignment;
  }
  if (need.strict && !grants_order(need, tensor.shape, layout)) return false;
  if (need.alignment <= size_of(tensor.type)) return true;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const Dim& stride = layout.strides[axis];
    const bool is_inner =
        need.strict && !need.order.empty() ? axis == need.order.back() : stride == 1;
    if (is_inner || tensor.shape[axis] == 1) continue;
    if (!is_aligned(stride, tensor.type, need.alignment)) return false;
  }
  return is_aligned(layout.offset, tensor.type, need.alignment);
}

std::vector<int> order_of(const Shape& shape, const Layout& layout, std::vector<int> guess) {
  const auto counts = [&](int axis) { return shape[axis] != 1 && layout.strides[axis] != 0; };
  std::vector<int> sorted;
  std::copy_if(guess.begin(), guess.end(), std::back_inserter(sorted), counts);
  std::stable_sort(sorted.begin(), sorted.end(), [&](int a, int b) {
    return std::abs(layout.strides[a].at_max()) > std::abs(layout.strides[b].at_max());
  });
  auto next = sorted.begin();
  for (int& axis : guess) {
    if (counts(axis)) axis = *next++;
  }
  return guess;
}

Shape tidy_strides(const Need& need, const TensorType& tensor, Shape strides) {
  const std::vector<int> order =
      need.order.empty() ? order_of(tensor.shape, {strides}, row_major(tensor.rank())) : need.order;
  Dim reach = 1;
  for (int i = tensor.rank() - 1; i >= 0; --i) {
    const int axis = order[i];
    if (tensor.shape[axis] == 1) strides[axis] = reach;
    const Dim end = padded(strides[axis] * tensor.shape[axis], tensor.type, need.alignment);
    if (end.at_max() >= reach.at_max()) reach = end;
  }
  return strides;
}

int alignment_of(const TensorType& tensor, const Layout& layout) {
  const int64_t bytes = layout.offset.divisor() * size_of(tensor.type);
  return static_cast<int>(std::gcd(bytes, kWidestAlignment));
}

Strided as_operand(Strided tensor) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] == 1) tensor.strides[axis] = 0;
  }
  return tensor;
}

Problem copy_problem(const Strided& from, const Strided& to) {
  Problem problem{.op = make_op<ops::Elementwise>({.shape = to.shape}),
                  .operands = {as_operand(from)},
                  .outputs = {to}};
  const int term = problem.epilogue.operand(0, from.type);
  if (from.type != to.type) problem.epilogue.cast(term, to.type);
  return problem;
}

std::optional<Layout> invert_view(const Op& view, const Shape& input, const Shape& output,
                                  const Layout& layout) {
  if (view.as<ops::Reshape>() != nullptr) {
    return make_op<ops::Reshape>({.shape = input})->view(output, layout);
  }
  const auto* transpose = view.as<ops::Transpose>();
  if (transpose == nullptr) return std::nullopt;
  Layout inverse = layout;
  for (size_t i = 0; i < input.size(); ++i) {
    inverse.strides[transpose->order[i]] = layout.strides[i];
  }
  return inverse;
}

}  // namespace tare::plan
