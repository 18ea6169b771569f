// Depthwise convolution, or with kMaximum max pooling, with channels last.
//
// Work:     a thread takes kVector channels of kTileH x kTileW outputs. It reads each input behind
//           them once, and gives it to every output that wants it. Weights are [tap][channel].
// Aliasing: y may be an operand, but not x.
#include "axes.cuh"

constexpr int kPlaneTaps = kFilter(kW) * kFilter(kH);
constexpr int kSpanW = (kTileW - 1) * kStride(kW) + (kFilter(kW) - 1) * kDilation(kW) + 1;
constexpr int kSpanH = (kTileH - 1) * kStride(kH) + (kFilter(kH) - 1) * kDilation(kH) + 1;

// The tap by which output `out` of the tile reads input `in` of the span, or -1.
CONSTANT int tap_between(int a, int out, int in) {
  const int gap = in - out * kStride(a);
  return gap >= 0 && gap % kDilation(a) == 0 && gap / kDilation(a) < kFilter(a) ? gap / kDilation(a)
                                                                                : -1;
}

using Weights = Packet<Weight, kVector>;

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
  using Input = Packet<Params::Tensor_x::Element, kVector>;
  float nothing[kVector];
#pragma unroll
  for (int c = 0; c < kVector; ++c) nothing[c] = kMaximum ? -infinity() : 0;
#pragma unroll
  for (int in = 0; in < kSpanH * kSpanW; ++in) {
    const Pixel pixel = {corner.w + in % kSpanW, corner.h + in / kSpanW, corner.d, corner.n};
    Input input;
    input.set(nothing);
    if (contains(p.x, pixel))
      input = *reinterpret_cast<const Input*>(address(p.x, position(channel, pixel).at));
    float values[kVector];
    input.get(values);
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
  const u32 item = blockIdx.x * kThreads + threadIdx.x;
  const int channel = item % (kChannels / kVector) * kVector;
  const Pixel out = tile_corner<kTileW, kTileH>(p.y, item / (kChannels / kVector));
  Weights weights[kPlaneTaps];
  load_weights(p, 0, channel, weights);
  float start[kVector];
#pragma unroll
  for (int c = 0; c < kVector; ++c) start[c] = kMaximum ? -infinity() : 0;
#ifdef BIAS
  load_row<kAxis(kC)>(p.BIAS, position(channel, {}).at, start);
#endif
  float sums[kTileH * kTileW][kVector];
#pragma unroll
  for (int i = 0; i < kTileH * kTileW * kVector; ++i)
    sums[i / kVector][i % kVector] = start[i % kVector];
  await_predecessor();
  if (item >= p.items) return;

#pragma unroll(kMaximum&& kFilter(kD) <= 2 ? kFilter(kD) : 1)
  for (int plane = 0; plane < kFilter(kD); ++plane) {
    if (plane > 0) load_weights(p, plane, channel, weights);
    const Pixel corner = {out.w * kStride(kW) - p.pad(kW), out.h * kStride(kH) - p.pad(kH),
                          out.d * kStride(kD) - p.pad(kD) + plane * kDilation(kD), out.n};
    add_plane(p, channel, corner, weights, sums);
  }
#pragma unroll
  for (int i = 0; i < kTileH * kTileW; ++i) {
    const Pixel pixel = {out.w + i % kTileW, out.h + i / kTileW, out.d, out.n};
    if (contains(p.y, pixel)) finish_row<kAxis(kC)>(p, position(channel, pixel).at, sums[i]);
  }
}
