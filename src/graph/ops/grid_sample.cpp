#include "graph/ops/grid_sample.h"

#include <algorithm>
#include <cmath>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {

Shape GridSample::signature() const { return {align_corners, clamps}; }

std::vector<TensorType> GridSample::infer(std::span<const TensorType> inputs,
                                          Requirements& require) const {
  expect_inputs(inputs, 2, 2);
  for (const TensorType& input : inputs) {
    expect_float(input, "an input of grid sampling");
    expect_rank(input, 4, "an input of grid sampling");
  }
  const Shape& x = inputs[0].shape;
  const Shape& grid = inputs[1].shape;
  require.equal(x[0], grid[0], "the pictures' and the grids' batches");
  require.equal(grid[3], 2, "a grid's last extent and 2");
  return {{inputs[0].type, {x[0], x[1], grid[1], grid[2]}}};
}

void GridSample::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                           SymbolValues /*symbols*/) const {
  const Dims& x = inputs[0].dims();
  const Dims& y = outputs[0].dims();
  for_each_index(y, [&](const Dims& at, int64_t flat) {
    const auto place = [&](int axis) {
      const double unit =
          inputs[1].as<float>()[((at[0] * y[2] + at[2]) * y[3] + at[3]) * 2 + 3 - axis] + 1.0;
      const auto extent = static_cast<double>(x[axis]);
      const double pixel = align_corners ? unit * (extent - 1) / 2 : (unit * extent - 1) / 2;
      return clamps ? std::max(std::min(pixel, extent - 1), 0.0) : pixel;
    };
    const double down = place(2), across = place(3);
    double sum = std::isnan(down) || std::isnan(across) ? NAN : 0;
    for (const double row : {std::floor(down), std::floor(down) + 1}) {
      for (const double column : {std::floor(across), std::floor(across) + 1}) {
        if (!(row >= 0 && row < static_cast<double>(x[2]) && column >= 0 &&
              column < static_cast<double>(x[3])))
          continue;
        const int64_t from = ((at[0] * x[1] + at[1]) * x[2] + static_cast<int64_t>(row)) * x[3] +
                             static_cast<int64_t>(column);
        sum += (1 - std::abs(down - row)) * (1 - std::abs(across - column)) *
               inputs[0].as<float>()[from];
      }
    }
    outputs[0].as<float>()[flat] = static_cast<float>(sum);
  });
}

std::optional<Tile> GridSample::tile(std::span<const Shape> inputs, const Shape& /*output*/,
                                     const Box& window) const {
  return Tile{shared_from_this(),
              {{window[0], window[1], {0, inputs[0][2]}, {0, inputs[0][3]}},
               {window[0], window[2], window[3], {0, 2}}}};
}

}  // namespace tare::ops
