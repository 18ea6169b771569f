// A first layer: convolution over at most four channels on tensor cores, reading the user's input
// in whatever type and layout it has, and max-pooling the result before it ever leaves the chip.
//
// Layout:   a tile's input is staged as fp16, four channels to a pixel. One step along K is four
//           taps, a lane to each, so a fragment is two 8-byte reads. Weights are packed by
//           fragment, with their columns ordered so that a lane ends up with eight neighbouring
//           channels.
// Work:     blocks stay resident and stride over tiles of kTileH x kTileW outputs. A warp keeps the
//           weights of 32 channels in registers, and takes 16 pixels at a time.
// Pooling:  compares fp16. With kFinishesFirst, whose sums fp16 may not hold, it takes the results
// of
//           the epilogue, which is the same at every pixel and rises.
// Aliasing: y may be an operand, but not x.
#include "axes.cuh"
#include "mma.cuh"

constexpr int kTaps = kFilter(kW) * kFilter(kH) * kFilter(kD);
constexpr int kSteps = ceil_div(kTaps, 4);
constexpr int kGroups = ceil_div(kOutChannels, 32);
constexpr int kConsumerShapes = kThreads / 32 / kGroups;  // warps that have the same channels

// The convolution's pixels behind a tile, and the input's behind those.
constexpr int kConvW = (kTileW - 1) * kPoolStride(kW) + kPoolSize(kW);
constexpr int kConvH = (kTileH - 1) * kPoolStride(kH) + kPoolSize(kH);
constexpr int kConvPixels = kConvW * kConvH;
constexpr int kPatchW = (kConvW - 1) * kStride(kW) + (kFilter(kW) - 1) * kDilation(kW) + 1;
constexpr int kPatchH = (kConvH - 1) * kStride(kH) + (kFilter(kH) - 1) * kDilation(kH) + 1;
constexpr int kPatchPixels = kFilter(kD) * kPatchH * kPatchW;

// `corner` is the convolution's first pixel.
INLINE void stage_input(const Params& p, Pixel corner, uint2* patch) {
  constexpr int kTurns = ceil_div(kPatchPixels, kThreads);
  constexpr int kBatch = ceil_div(kTurns, ceil_div(kTurns, 8));  // pixels in flight
#pragma unroll 1
  for (u32 first = threadIdx.x; first < kPatchPixels; first += kBatch * kThreads) {
    float values[kBatch][4] = {};
#pragma unroll
    for (int b = 0; b < kBatch; ++b) {
      const u32 i = first + b * kThreads;
      const Pixel pixel = {
          int(corner.w * kStride(kW) - p.pad(kW) + i % kPatchW),
          int(corner.h * kStride(kH) - p.pad(kH) + i / kPatchW % kPatchH),
          int(corner.d * kStride(kD) - p.pad(kD) + i / (kPatchW * kPatchH) * kDilation(kD)),
          corner.n};
      const bool inside = i < kPatchPixels && contains(p.x, pixel);
#pragma unroll
      for (int c = 0; c < kInChannels; ++c) {
        if (inside) values[b][c] = widen(*address(p.x, position(c, pixel).at));
      }
    }
#pragma unroll
    for (int b = 0; b < kBatch; ++b) {
      const u32 i = first + b * kThreads;
      if (i >= kPatchPixels) continue;
      patch[i / kPatchW * kPatchPitch + i % kPatchW] = {pack(values[b][0], values[b][1]),
                                                        pack(values[b][2], values[b][3])};
    }
  }
}

// Where eight channels of a convolved pixel wait to be pooled. Odd pixels swap their groups in
// pairs, so that two pixels' stores meet different banks.
INLINE u32 convolved_at(u32 pixel, u32 eighth) {
  return pixel * 4 * kGroups + (eighth ^ (kGroups % 2 == 0 ? pixel % 2 * 4 : 0));
}

INLINE u32 larger_halves(u32 a, u32 b) {
  asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

INLINE void pool(const Params& p, Pixel corner, const uint4* convolved) {
#pragma unroll 2
  for (u32 i = threadIdx.x; i < kTileH * kTileW * 4 * kGroups; i += kThreads) {
    const u32 eighth = i % (4 * kGroups), w = i / (4 * kGroups) % kTileW,
              h = i / (4 * kGroups * kTileW);
    const u32 first = h * kPoolStride(kH) * kConvW + w * kPoolStride(kW);
    uint4 most = convolved[convolved_at(first, eighth)];
#pragma unroll
    for (int tap = 1; tap < kPoolSize(kH) * kPoolSize(kW); ++tap) {
      const u32 pixel = first + tap / kPoolSize(kW) * kConvW + tap % kPoolSize(kW);
      const uint4 next = convolved[convolved_at(pixel, eighth)];
      most = {larger_halves(most.x, next.x), larger_halves(most.y, next.y),
              larger_halves(most.z, next.z), larger_halves(most.w, next.w)};
    }
    float results[8];
    Packet<f16, 8>{{most.x, most.y, most.z, most.w}}.get(results);
    const Pixel pixel = {int(corner.w + w), int(corner.h + h), corner.d, corner.n};
    if (!contains(p.y, pixel)) continue;
    if (!kFinishesFirst) {
      finish_clipped<kAxis(kC)>(p, position(8 * eighth, pixel).at, results);
    } else if (8 * eighth + 8 <= kOutChannels) {
      store_row<kAxis(kC)>(p.y, position(8 * eighth, pixel).at, results);
    } else if (8 * eighth < kOutChannels) {
#pragma unroll
      for (int c = 0; c < kOutChannels % 8; ++c) {
        narrow(results[c], *address(p.y, position(8 * eighth + c, pixel).at));
      }
    }
  }
}

// What a lane keeps for the whole kernel.
struct Lane {
  uint2 weights[kSteps][4];
  u32 taps[kSteps];  // pixels from a window's corner in the patch
  float bias[8];
  Operands operands[8];  // with kFinishesFirst
  u32 eighth;            // which eight channels it finishes
};

INLINE void prepare(const Params& p, Lane& lane) {
  const u32 group = threadIdx.x / 32 % kGroups;
  lane.eighth = 4 * group + threadIdx.x % 4;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      lane.weights[step][j] = p.weights[((group * kSteps + step) * 4 + j) * 32 + threadIdx.x % 32];
    }
    const u32 tap = min(4 * step + threadIdx.x % 4, kTaps - 1);  // the extra ones weigh nothing
    const u32 row = tap / (kFilter(kW) * kFilter(kH)) * kPatchH +
                    tap / kFilter(kW) % kFilter(kH) * kDilation(kH);
    lane.taps[step] = row * kPatchPitch + tap % kFilter(kW) * kDilation(kW);
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    lane.bias[i] = 0;
#ifdef BIAS
    lane.bias[i] =
        widen(*address(p.BIAS, position(min(8 * lane.eighth + i, kOutChannels - 1), {}).at));
#endif
  }
}

INLINE void load_channel_operands(const Params& p, Lane& lane) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    Operands one[1];
    load_operands<kAxis(kC)>(p, position(min(8 * lane.eighth + i, kOutChannels - 1), {}).at, one);
    lane.operands[i] = one[0];
  }
}

// Convolves pixels `upper` and `upper + 8` of the tile.
INLINE void convolve(const Params& p, const Lane& lane, Pixel corner, u32 upper, const uint2* patch,
                     uint4* convolved) {
  const auto window = [&](u32 pixel) {
    pixel = min(pixel, kConvPixels - 1);
    return patch + pixel / kConvW * kStride(kH) * kPatchPitch + pixel % kConvW * kStride(kW);
  };
  const uint2* windows[2] = {window(upper), window(upper + 8)};
  float sums[4][4];
#pragma unroll
  for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] = lane.bias[i / 4 * 2 + i % 2];
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const uint2 top = windows[0][lane.taps[step]], bottom = windows[1][lane.taps[step]];
    const u32 a[4] = {top.x, bottom.x, top.y, bottom.y};
#pragma unroll
    for (int j = 0; j < 4; ++j) mma(sums[j], a, lane.weights[step][j].x, lane.weights[step][j].y);
  }
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const u32 number = upper + 8 * half;
    if (kConvPixels % 16 != 0 && number >= kConvPixels) continue;
    const Pixel pixel = {int(corner.w + number % kConvW), int(corner.h + number / kConvW), corner.d,
                         corner.n};
    const bool inside = u32(pixel.w) < p.extent(kW) && u32(pixel.h) < p.extent(kH);
    float results[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) results[i] = sums[i / 2][2 * half + i % 2];
    if (kPooled) {
#pragma unroll
      for (int i = 0; i < (kFinishesFirst ? 8 : 0); ++i) {
        results[i] = formula(p, Position{}.at, results[i], lane.operands[i]);
      }
      constexpr u32 kLowest = 0xFC00FC00;
      convolved[convolved_at(number, lane.eighth)] =
          inside ? uint4{pack(results[0], results[1]), pack(results[2], results[3]),
                         pack(results[4], results[5]), pack(results[6], results[7])}
                 : uint4{kLowest, kLowest, kLowest, kLowest};
    } else if (inside) {
      finish_clipped<kAxis(kC)>(p, position(8 * lane.eighth, pixel).at, results);
    }
  }
}

KERNEL kernel(PARAMS p) {
  extern __shared__ uint4 convolved[];
  uint2* patch = reinterpret_cast<uint2*>(convolved + (kPooled ? kConvPixels * 4 * kGroups : 0));
  Lane lane;
  prepare(p, lane);
  await_predecessor();
  if (kPooled && kFinishesFirst) load_channel_operands(p, lane);

#pragma unroll 1
  for (u32 tile = blockIdx.x; tile < p.tiles; tile += gridDim.x) {
    const Pixel out = tile_corner<kTileW, kTileH>(p.y, tile);
    const Pixel corner = {out.w * kPoolStride(kW) - p.pool_pad(kW),
                          out.h * kPoolStride(kH) - p.pool_pad(kH), out.d, out.n};
    stage_input(p, corner, patch);
    __syncthreads();
#pragma unroll 1
    for (u32 first = threadIdx.x / 32 / kGroups * 16; first < kConvPixels;
         first += 16 * kConsumerShapes) {
      convolve(p, lane, corner, first + threadIdx.x % 32 / 4, patch, convolved);
    }
    __syncthreads();
    if (kPooled) pool(p, out, convolved);
  }
}
