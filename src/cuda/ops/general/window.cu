// Depthwise convolution, or with kMaximum max pooling, with channels last.
//
// Work:     a thread takes kVector channels of kTileH x kTileW outputs. It reads each input behind
//           them once, and gives it to every output that wants it. Weights are [tap][channel].
// Aliasing: y may be an operand, but not x.
#include "window.cuh"

constexpr int kPlaneTaps = kFilter(kW) * kFilter(kH);

INLINE void load_weights(const Params& p, int plane, int channel, Weights (&to)[kPlaneTaps]) {
#ifdef WEIGHTED
#pragma unroll
  for (int tap = 0; tap < kPlaneTaps; ++tap) {
    to[tap] = *reinterpret_cast<const Weights*>(p.weights + (plane * kPlaneTaps + tap) * kChannels +
                                                channel);
  }
#endif
}

INLINE void add_plane(const Params& p, int channel, Pixel corner,
                      const Weights (&weights)[kPlaneTaps],
                      float (&sums)[kTileH * kTileW][kVector]) {
#pragma unroll
  for (int in = 0; in < kSpanH * kSpanW; ++in) {
    const Pixel pixel = {corner.w + in % kSpanW, corner.h + in / kSpanW, corner.d, corner.n};
    float values[kVector];
    read_pixel(p, channel, pixel, values);
#pragma unroll
    for (int out = 0; out < kTileH * kTileW; ++out) {
      const int row = tap_between(kH, out / kTileW, in / kSpanW);
      const int column = tap_between(kW, out % kTileW, in % kSpanW);
      if (row < 0 || column < 0) continue;
      float factors[kVector];
      if (!kMaximum) weights[row * kFilter(kW) + column].get(factors);
#pragma unroll
      for (int c = 0; c < kVector; ++c) {
        sums[out][c] =
            kMaximum ? fn_max(sums[out][c], values[c]) : fmaf(values[c], factors[c], sums[out][c]);
      }
    }
  }
}

KERNEL kernel(PARAMS p) {
  Tile tile(p);
  Weights weights[kPlaneTaps];
  load_weights(p, 0, tile.channel, weights);
  await_predecessor();
  if (!tile.exists(p)) return;

#pragma unroll(kMaximum&& kFilter(kD) <= 2 ? kFilter(kD) : 1)
  for (int plane = 0; plane < kFilter(kD); ++plane) {
    if (plane > 0) load_weights(p, plane, tile.channel, weights);
    add_plane(p, tile.channel, tile.corner(p, plane), weights, tile.sums);
  }
  tile.store(p);
}
