#include "graph/ops/gather.h"

#include <algorithm>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {

Shape Gather::signature() const { return {axis, elements, checked}; }

std::vector<TensorType> Gather::infer(std::span<const TensorType> inputs,
                                      Requirements& require) const {
  expect_inputs(inputs, 2, 2);
  const Shape& data = inputs[0].shape;
  const Shape& picks = inputs[1].shape;
  expect_axis(axis, inputs[0].rank());
  expect_integer(inputs[1], "indices");
  if (data[axis] == 0 && element_count(picks) != 0)
    fail("there is nothing to pick in {}", text(data));
  if (elements) {
    expect_rank(inputs[1], inputs[0].rank(), "the indices");
    expect_within(picks, data, axis, require);
    return {{inputs[0].type, picks}};
  }
  Shape shape = data;
  shape.insert(shape.erase(shape.begin() + axis), picks.begin(), picks.end());
  return {{inputs[0].type, shape}};
}

void Gather::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                       SymbolValues /*symbols*/) const {
  const Array& data = inputs[0];
  const Dims strides = strides_of(data.dims());
  const int64_t extent = data.dims()[axis];
  for (const int64_t index : inputs[1].as<int64_t>()) {
    if (checked && outputs[0].count() > 0) check_index(index, extent);
  }
  if (extent == 0) return;
  const auto pick = [&](int64_t i) {
    const int64_t index = inputs[1].as<int64_t>()[i];
    return std::clamp<int64_t>(index < 0 ? index + extent : index, 0, extent - 1);
  };
  const int64_t inner = strides[axis];
  const int64_t picks = inputs[1].count();
  with_wide_type(data, [&]<class T>(T) {
    for_each_index(outputs[0].dims(), [&](const Dims& at, int64_t flat) {
      const int64_t source =
          elements
              ? dot(at, strides) + (pick(flat) - at[axis]) * inner
              : (flat / inner / picks * extent + pick(flat / inner % picks)) * inner + flat % inner;
      outputs[0].as<T>()[flat] = data.as<T>()[source];
    });
  });
}

std::optional<Tile> Gather::tile(std::span<const Shape> inputs, const Shape& /*output*/,
                                 const Box& window) const {
  const auto first = window.begin() + axis;
  const auto end = first + (elements ? 1 : std::ssize(inputs[1]));
  Box data(window.begin(), first);
  data.push_back({0, inputs[0][axis]});
  data.insert(data.end(), end, window.end());
  return Tile{shared_from_this(), {data, elements ? window : Box(first, end)}};
}

}  // namespace tare::ops
