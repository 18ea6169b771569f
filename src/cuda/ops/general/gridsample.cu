// Bilinear samples of x at the places that the grid x1 gives. Runs lie along the channels.
#include "each_output.cuh"

INLINE float place_on(const Params& p, const Position& out, int axis) {
  const int at[] = {out.at[0], out.at[2], out.at[3], 3 - axis};
  const float unit = element(p.x1, at) + 1, extent = p.x.size(axis);
  const bool align_corners = p.signature(0) != 0, clamps = p.signature(1) != 0;
  const float pixel = align_corners ? unit * (extent - 1) / 2 : (unit * extent - 1) / 2;
  return fn_max(fn_min(pixel, clamps ? extent - 1 : extent + 1), clamps ? 0.0F : -2.0F);
}

INLINE void compute(const Params& p, const Position& out, Wide (&results)[kRun]) {
  const float down = place_on(p, out, 2), across = place_on(p, out, 3);
  fill(results, 0 * (down + across));  // a place that is NaN gives NaN
#pragma unroll
  for (int tap = 0; tap < 4; ++tap) {
    const float row = floorf(down) + tap / 2, column = floorf(across) + tap % 2;
    Wide values[kRun] = {};
    if (row >= 0 && row < p.x.size(2) && column >= 0 && column < p.x.size(3)) {
      load_row<1>(p.x, out.with(2, row).with(3, column).at, values);
    }
    const float weight = (1 - fabsf(down - row)) * (1 - fabsf(across - column));
#pragma unroll
    for (int i = 0; i < kRun; ++i) results[i] = fmaf(weight, values[i], results[i]);
  }
}
