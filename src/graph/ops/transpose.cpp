#include "graph/ops/transpose.h"

#include <algorithm>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {

std::vector<int> inverse(const std::vector<int>& order) {
  std::vector<int> result(order.size());
  for (int i = 0; i < std::ssize(order); ++i) result[order[i]] = i;
  return result;
}

Shape Transpose::signature() const { return joined({}, order); }

std::vector<TensorType> Transpose::infer(std::span<const TensorType> inputs,
                                         Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  expect_rank(inputs[0], static_cast<int>(order.size()), "the input of this transpose");
  std::vector<int> sorted = order;
  std::sort(sorted.begin(), sorted.end());
  expect_axes(sorted, inputs[0].rank());
  return {{inputs[0].type, permuted(inputs[0].shape, order)}};
}

void Transpose::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                          SymbolValues /*symbols*/) const {
  const Array& y = outputs[0];
  copy(y.dims(), inputs[0], {permuted(strides_of(inputs[0].dims()), order)}, y,
       {strides_of(y.dims())});
}

std::optional<Tile> Transpose::tile(std::span<const Shape> /*inputs*/, const Shape& /*output*/,
                                    const Box& window) const {
  return Tile{shared_from_this(), {permuted(window, inverse(order))}};
}

std::optional<Layout> Transpose::view(const Shape& /*input*/, const Layout& layout) const {
  return Layout{permuted(layout.strides, order), layout.offset};
}

}  // namespace tare::ops
