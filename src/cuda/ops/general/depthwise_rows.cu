// Depthwise convolution with channels last, for filters too large for window.cu's registers.
//
// Work:     a thread takes kVector channels of kTileH x kTileW outputs. It holds one row of the
//           inputs behind them at a time, and reads the rows of the filter that meet it. Weights
//           are [tap][channel], and stay in L1.
// Aliasing: y may be an operand, but not x.
#include "window.cuh"

using Row = float[kSpanW][kVector];

INLINE void add_row(const Weight* weights, const Row& row, float (*sums)[kVector]) {
#pragma unroll
  for (int tap = 0; tap < kFilter(kW); ++tap) {
    const Weights packed = *reinterpret_cast<const Weights*>(weights + tap * kChannels);
    float factors[kVector];
    packed.get(factors);
#pragma unroll
    for (int i = 0; i < kTileW * kVector; ++i) {
      const int out = i / kVector, c = i % kVector;
      sums[out][c] =
          fmaf(row[out * kStride(kW) + tap * kDilation(kW)][c], factors[c], sums[out][c]);
    }
  }
}

KERNEL kernel(PARAMS p) {
  Tile tile(p);
  await_predecessor();
  if (!tile.exists(p)) return;

#pragma unroll 1
  for (int plane = 0; plane < kFilter(kD); ++plane) {
    const Pixel corner = tile.corner(p, plane);
#pragma unroll(kSpanH* kSpanW <= 120 ? kSpanH : 1)
    for (int in = 0; in < kSpanH; ++in) {
      Row row;
#pragma unroll
      for (int i = 0; i < kSpanW; ++i) {
        read_pixel(p, tile.channel, {corner.w + i, corner.h + in, corner.d, corner.n}, row[i]);
      }
#pragma unroll
      for (int out = 0; out < kTileH; ++out) {
        const int tap = tap_between(kH, out, in);
        if (tap < 0) continue;
        const int first = (plane * kFilter(kH) + tap) * kFilter(kW);
        add_row(p.weights + first * kChannels + tile.channel, row, tile.sums + out * kTileW);
      }
    }
  }
  tile.store(p);
}
