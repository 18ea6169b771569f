#include "graph/ops/scatter.h"

#include <algorithm>
#include <array>

#include "base/formula.h"
#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {

Shape Scatter::signature() const { return {axis, number_of(reduction), checked}; }

std::vector<TensorType> Scatter::infer(std::span<const TensorType> inputs,
                                       Requirements& require) const {
  expect_inputs(inputs, 3, 3);
  const TensorType& data = inputs[0];
  expect_axis(axis, data.rank());
  expect_integer(inputs[1], "indices");
  expect_rank(inputs[1], data.rank(), "the indices");
  expect_rank(inputs[2], data.rank(), "the updates");
  if (wide(inputs[2].type) != wide(data.type)) {
    fail("cannot scatter {} into {}; cast it first", name_of(inputs[2].type), name_of(data.type));
  }
  for (int i = 0; i < data.rank(); ++i) {
    require.equal(inputs[1].shape[i], inputs[2].shape[i], "the indices' and updates' extents");
  }
  expect_within(inputs[1].shape, data.shape, axis, require);
  return {data};
}

void Scatter::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                        SymbolValues /*symbols*/) const {
  const Array& y = outputs[0];
  const Dims strides = strides_of(y.dims());
  const int64_t extent = y.dims()[axis];
  const Fn combine =
      std::array{Fn::kResult, Fn::kAdd, Fn::kMul, Fn::kMax, Fn::kMin}[static_cast<int>(reduction)];
  with_wide_type(y, [&]<class T>(T) {
    std::copy_n(inputs[0].as<T>().begin(), y.count(), y.as<T>().begin());
    for_each_index(inputs[1].dims(), [&](const Dims& at, int64_t flat) {
      int64_t index = inputs[1].as<int64_t>()[flat];
      if (checked) check_index(index, extent);
      if (index < 0) index += extent;
      if (index < 0 || index >= extent) return;
      T& target = y.as<T>()[dot(at, strides) + (index - at[axis]) * strides[axis]];
      const T update = inputs[2].as<T>()[flat];
      target = reduction == Reduction::kNone ? update : compute(combine, target, update);
    });
  });
}

std::optional<Tile> Scatter::tile(std::span<const Shape> inputs, const Shape& output,
                                  const Box& window) const {
  if (!is_whole(window[axis], output[axis])) return std::nullopt;
  Box updates = whole(inputs[1]);
  for (size_t i = 0; i < window.size(); ++i) {
    if (is_whole(window[i], output[i])) continue;
    updates[i] = {min(window[i].begin, inputs[1][i]), min(window[i].end, inputs[1][i])};
  }
  return Tile{shared_from_this(), {window, updates, updates}};
}

}  // namespace tare::ops
