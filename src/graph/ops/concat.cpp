#include "graph/ops/concat.h"

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {

Shape Concat::signature() const { return {axis}; }

std::vector<TensorType> Concat::infer(std::span<const TensorType> inputs,
                                      Requirements& require) const {
  if (inputs.empty()) fail("there is nothing to concatenate");
  TensorType result = inputs[0];
  expect_axis(axis, result.rank());
  for (const TensorType& input : inputs.subspan(1)) {
    expect_rank(input, result.rank(), "each part of a concatenation");
    if (input.type != result.type) {
      fail("cannot concatenate {} and {}; cast one first", name_of(result.type),
           name_of(input.type));
    }
    for (int i = 0; i < result.rank(); ++i) {
      if (i != axis) require.equal(result.shape[i], input.shape[i], "the parts' other extents");
    }
    result.shape[axis] += input.shape[axis];
  }
  return {result};
}

void Concat::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                       SymbolValues /*symbols*/) const {
  Box window = whole(to_shape(outputs[0].dims()));
  for (const Array& input : inputs) {
    paste(input, outputs[0], window);
    window[axis].begin += input.dims()[axis];
  }
}

std::optional<Tile> Concat::tile(std::span<const Shape> inputs, const Shape& output,
                                 const Box& window) const {
  Tile tile{shared_from_this(), {}};
  const Range& wanted = window[axis];
  Dim start = 0;
  for (const Shape& input : inputs) {
    const Dim& extent = input[axis];
    tile.inputs.push_back(window);
    tile.inputs.back()[axis] =
        is_whole(wanted, output[axis])
            ? Range{0, extent}
            : Range{clamp(wanted.begin - start, 0, extent), clamp(wanted.end - start, 0, extent)};
    start += extent;
  }
  return tile;
}

}  // namespace tare::ops
