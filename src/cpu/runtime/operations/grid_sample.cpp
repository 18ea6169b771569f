// "gridsample": the picture and the grid. Attribute: the "signature" of ops::GridSample.
#include <cmath>

#include "cpu/kernels/rows.h"
#include "cpu/runtime/operations/generate.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {

void grid_sample(const Invocation& call) {
  call.expect_views(2);
  const Tensor& x = call.input(0);
  const Tensor& grid = call.input(1);
  const PerAxis& y = call.output().shape;
  const bool align_corners = call.integer("signature", 0, 0, 1) != 0;
  const bool clamps = call.integer("signature", 1, 0, 1) != 0;
  call.expect(x.rank == 4 && grid.rank == 4 && call.output().rank == 4 && x.shape[0] == y[0] &&
                  x.shape[1] == y[1] && grid.shape == PerAxis{y[0], y[2], y[3], 2},
              "a picture and a grid that match");

  // `count` channels at one place.
  const auto sample = [&](const PerAxis& at, int64_t count, float* to) {
    const auto place = [&](int axis) {
      const float unit = read<float>(grid, grid.offset({at[0], at[2], at[3], 3 - axis})) + 1;
      const auto extent = static_cast<float>(x.shape[axis]);
      const float pixel = align_corners ? unit * (extent - 1) / 2 : (unit * extent - 1) / 2;
      return clamps ? std::max(std::min(pixel, extent - 1), 0.0F)
                    : std::clamp(pixel, -2.0F, extent + 1);
    };
    const float down = place(2), across = place(3);
    const bool is_nan = std::isnan(down + across);
    std::fill_n(to, count, is_nan ? NAN : 0);
    for (int tap = 0; tap < 4 && !is_nan; ++tap) {
      const int64_t row = static_cast<int64_t>(std::floor(down)) + tap / 2;
      const int64_t column = static_cast<int64_t>(std::floor(across)) + tap % 2;
      if (row < 0 || row >= x.shape[2] || column < 0 || column >= x.shape[3]) continue;
      const float weight = (1 - std::abs(down - static_cast<float>(row))) *
                           (1 - std::abs(across - static_cast<float>(column)));
      const int64_t from = x.offset({at[0], at[1], row, column});
      if (count == 1) {
        *to += weight * read<float>(x, from);
        continue;
      }
      float values[kMostGenerated];
      read_row(x, from, x.strides[1], count, values);
      add_scaled(values, count, weight, to);
    }
  };
  generate<float>(call, 10, [&](Stretch stretch) {
    return [&, stretch](PerAxis position, float* to) {
      if (stretch.axis == 1) return sample(position, stretch.count, to);
      for (int64_t i = 0; i < stretch.count; ++i, ++position[stretch.axis])
        sample(position, 1, to + i);
    };
  });
}

}  // namespace tare::cpu
