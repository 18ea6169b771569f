// A thread's tile of a depthwise convolution, or with kMaximum of max pooling: kVector channels of
// kTileH x kTileW outputs.
#include "axes.cuh"

constexpr int kSpanW = (kTileW - 1) * kStride(kW) + (kFilter(kW) - 1) * kDilation(kW) + 1;
constexpr int kSpanH = (kTileH - 1) * kStride(kH) + (kFilter(kH) - 1) * kDilation(kH) + 1;

using Weights = Packet<Weight, kVector>;

// The tap by which output `out` of the tile reads input `in` of the span, or -1.
CONSTANT int tap_between(int a, int out, int in) {
  const int gap = in - out * kStride(a);
  return gap >= 0 && gap % kDilation(a) == 0 && gap / kDilation(a) < kFilter(a) ? gap / kDilation(a)
                                                                                : -1;
}

// Outside x there is what changes no result.
INLINE void read_pixel(const Params& p, int channel, Pixel pixel, float (&to)[kVector]) {
  using Input = Packet<Params::Tensor_x::Element, kVector>;
#pragma unroll
  for (float& value : to) value = kOutside;
  Input input;
  input.set(to);
  const auto* from = reinterpret_cast<const Input*>(address(p.x, position(channel, pixel).at));
  if (contains(p.x, pixel)) input = *from;
  input.get(to);
}

struct Tile {
  int channel;
  Pixel first;
  float sums[kTileH * kTileW][kVector];

  INLINE explicit Tile(const Params& p)
      : channel(number() % (kChannels / kVector) * kVector),
        first(tile_corner<kTileW, kTileH>(p.y, number() / (kChannels / kVector))) {
    float start[kVector];
#pragma unroll
    for (int c = 0; c < kVector; ++c) start[c] = kMaximum ? -infinity() : 0;
#ifdef BIAS
    load_row<kAxis(kC)>(p.BIAS, position(channel, {}).at, start);
#endif
#pragma unroll
    for (int i = 0; i < kTileH * kTileW * kVector; ++i) {
      sums[i / kVector][i % kVector] = start[i % kVector];
    }
  }

  static INLINE u32 number() { return blockIdx.x * kThreads + threadIdx.x; }
  INLINE bool exists(const Params& p) const { return number() < p.items; }

  // Of the inputs that one plane of the filter reads.
  INLINE Pixel corner(const Params& p, int plane) const {
    return {first.w * kStride(kW) - p.pad(kW), first.h * kStride(kH) - p.pad(kH),
            first.d * kStride(kD) - p.pad(kD) + plane * kDilation(kD), first.n};
  }

  INLINE void store(const Params& p) const {
#pragma unroll
    for (int i = 0; i < kTileH * kTileW; ++i) {
      const Pixel pixel = {first.w + i % kTileW, first.h + i / kTileW, first.d, first.n};
      if (contains(p.y, pixel)) finish_row<kAxis(kC)>(p, position(channel, pixel).at, sums[i]);
    }
  }
};
