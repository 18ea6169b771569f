// How wgmma_conv.cu's sums begin, and the ways in which they leave.
//
// A warp holds 16 rows of each of its blocks. Of each group of eight columns, lane l has four sums:
// columns 2 * (l % 4) and the next, of row l / 4 and then of row l / 4 + 8.
#include "wgmma_tiles.cuh"

using Sums = float[kBlocks][kTileN / 2];
constexpr int kGroups = kTileN / 8;

// One warp's part of a tile.
struct Part {
  u32 block;
  u32 row;
  u32 column;
  u32 staging;
  Barrier filled;  // the staging buffer, by TMA or by other blocks

  INLINE Place place(const Params& p, int b, int group, int half) const {
    const u32 lane = threadIdx.x % 32;
    return place_of(p, block + b, row + 8 * half + lane / 4, column + 8 * group + 2 * (lane % 4));
  }
};

// Sums start from the bias, whose load then overlaps the wait for the first stage.
INLINE void begin_sums(const Params& p, Sums& sums, const Part& part, bool with_bias) {
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    float bias[2] = {0, 0};
#ifdef BIAS
    const u32 column = part.column + 8 * group + 2 * (threadIdx.x % 4);
    int at[kRank + 1] = {};
    at[kAxis(kC)] = kPhased ? column % kOutChannels : column;
    if (with_bias && (kColumns % kTileN == 0 || column + 1 < kColumns)) {
      load_row<kAxis(kC)>(p.BIAS, at, bias);
    } else if (with_bias && kColumns % 2 != 0 && column < kColumns) {
      bias[0] = widen(*address(p.BIAS, at));
    }
#endif
#pragma unroll
    for (int i = 0; i < 4 * kBlocks; ++i) sums[i / 4][4 * group + i % 4] = bias[i % 2];
  }
}

// The operands for a lane's two columns, of which an odd count may lack the second.
INLINE void load_pair(const Params& p, Place place, Operands (&pair)[2]) {
  if (kOutChannels % 2 == 0) return load_operands<kAxis(kC)>(p, place.at, pair);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    Operands one[1];
    load_operands<kAxis(kC)>(p, place.at, one);
    pair[i] = one[0];
    place.at[kAxis(kC)] = min(place.at[kAxis(kC)] + 1, kOutChannels - 1);
  }
}

// Brings constants that vary by channel, such as scales, near before the sums are waited for.
INLINE void warm_operands(const Params& p, const Part& part) {
  const Place place = place_of(p, 0, 0, part.column + min(threadIdx.x % 32 * 8, kTileN - 1));
#define WARM(name) asm volatile("prefetch.global.L1 [%0];" ::"l"(address(p.name, place.at)));
  EACH_LATE_CONSTANT(WARM)
#undef WARM
}

INLINE void store_pair(const Params& p, const Place& place, const float* sums,
                       const Operands (&pair)[2]) {
  const float results[2] = {sums[0], sums[1]};
  Final values[2];
  apply_formula<kAxis(kC)>(p, place.at, results, pair, values);
  if (!place.inside) return;
  constexpr int kCount = kCopies(kW) * kCopies(kH) * kCopies(kD);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const Pixel pixel = {place.first.w + i % kCopies(kW),
                         place.first.h + i / kCopies(kW) % kCopies(kH),
                         place.first.d + i / (kCopies(kW) * kCopies(kH)), place.first.n};
    if (kCount > 1 && !contains(p.y, pixel)) continue;
    const Position copy = position(place.at[kAxis(kC)], pixel);
    if (kOutChannels % 2 == 0 || place.at[kAxis(kC)] + 1 < kOutChannels) {
      store_row<kAxis(kC)>(p.y, copy.at, values);
    } else {
      narrow(values[0], *address(p.y, copy.at));
    }
  }
}

// ---- Straight from registers: any type and strides ----

INLINE void store_directly(const Params& p, const Sums& sums, const Part& part) {
#pragma unroll
  for (int i = 0; i < 2 * kBlocks * kGroups; ++i) {
    const int b = i / (2 * kGroups), half = i / kGroups % 2, group = i % kGroups;
    if (8 * group >= kColumns) continue;
    const Place place = part.place(p, b, group, half);
    Operands pair[2];
    load_pair(p, place, pair);
    store_pair(p, place, &sums[b][4 * group + 2 * half], pair);
  }
}

// The maximum of 2 x 2 pixels, in one plane or two. A lane holds those above each other, and trades
// with the lane that holds those beside them: each ends up with one of two groups of columns.
INLINE void store_pooled(const Params& p, const Sums& sums, const Part& part) {
  const bool right = threadIdx.x / 4 % 2 != 0;
#pragma unroll
  for (int i = 0; i < kBlocks / kPool(kD) * kGroups; i += 2) {
    const int b = i / kGroups * kPool(kD), group = i % kGroups;
    if (8 * group >= kColumns) continue;
    const auto most = [&](int sum) {
      const float *front = sums[b] + sum, *back = sums[b + kPool(kD) - 1] + sum;
      const float first = fn_max(front[0], front[2]);
      return kPool(kD) == 1 ? first : fn_max(first, fn_max(back[0], back[2]));
    };
    float pooled[2];
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      const float even = most(4 * group + c), odd = most(4 * group + 4 + c);
      pooled[c] = fn_max(right ? odd : even, __shfl_xor_sync(~0U, right ? even : odd, 4));
    }
    const Place place = part.place(p, b, group + right, 0);
    Operands pair[2];
    load_pair(p, place, pair);
    store_pair(p, place, pooled, pair);
  }
}

// ---- Through the staging buffer and TMA: fp16 with channels last ----

#ifdef STAGED
constexpr int kBoxBytes = 16 * 2 * kBoxColumns;
constexpr int kBoxes = kTileN / kBoxColumns;  // of a block

INLINE u32 staged_box(const Part& part, int b, int box) {
  return part.staging + (b * kBoxes + box) * kBoxBytes;
}

#ifdef RESIDUAL
INLINE void request_residual(const Params& p, const Part& part) {
  part.filled.expect(kBlocks * kBoxes * kBoxBytes);
#pragma unroll
  for (int i = 0; i < kBlocks * kBoxes; ++i) {
    fetch_box(staged_box(part, i / kBoxes, i % kBoxes), p.residual_map[0],
              part.column + i % kBoxes * kBoxColumns,
              mapped_pixel(p, part.block + i / kBoxes, part.row), part.filled);
  }
}
#endif

// Finishes sixteen columns. They take the place of the residual, if there is one.
INLINE void stage(const Params& p, const Sums& sums, const Part& part, int b, int first_group,
                  u32 row) {
  u32 matrices[4];
#ifdef RESIDUAL
  load_matrices(matrices, row);
#endif
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    // Unless the formula needs a position or other operands, the next three lines compile away.
    const Place place = part.place(p, b, first_group + i / 2, i % 2);
    Operands pair[2];
    load_pair(p, place, pair);
#ifdef RESIDUAL
    const float2 residual = unpack(matrices[i]);
    pair[0].RESIDUAL = residual.x;
    pair[1].RESIDUAL = residual.y;
#endif
    const float results[2] = {sums[b][4 * first_group + 2 * i],
                              sums[b][4 * first_group + 2 * i + 1]};
    Final values[2];
    apply_formula<kAxis(kC)>(p, place.at, results, pair, values);
    matrices[i] = pack(values[0], values[1]);
  }
  store_matrices(row, matrices);
}

INLINE void store_staged(const Params& p, const Sums& sums, const Part& part) {
  const u32 lane = threadIdx.x % 32;
  const u32 row = swizzle<2 * kBoxColumns>(lane % 16 * 2 * kBoxColumns + lane / 16 * 16);
#pragma unroll
  for (int i = 0; i < kBlocks * kBoxes; ++i) {
    const int b = i / kBoxes, box = i % kBoxes;
#pragma unroll
    for (int c = 0; c < kBoxColumns; c += 16) {
      stage(p, sums, part, b, (box * kBoxColumns + c) / 8,
            staged_box(part, b, box) + (row ^ 2 * c));
    }
    publish_shared();
    __syncwarp();
    const u32 column = part.column + box * kBoxColumns;
    if ((kColumns % kTileN == 0 || column < kColumns) && one_lane()) {
      send_box(staged_box(part, b, box), p.y_maps[kPhased ? column / kOutChannels : 0],
               kPhased ? column % kOutChannels : column, mapped_pixel(p, part.block + b, part.row));
    }
  }
}
#endif

// ---- Through a cluster that has split K ----
//
// Each block owns some groups of columns. Every warp posts its partial sums to the same warp of
// their owner, which adds them in the order of the ranks, so that every run gives the same bits.

constexpr int kOwnGroups = kGroups / kSplit;
using OwnOperands = Operands[kBlocks * kOwnGroups * 2][2];

INLINE Place own_place(const Params& p, const Part& part, u32 rank, int i) {
  return part.place(p, i / (2 * kOwnGroups), rank * kOwnGroups + i / 2 % kOwnGroups, i % 2);
}

INLINE void load_own_operands(const Params& p, const Part& part, u32 rank, OwnOperands& operands) {
#pragma unroll
  for (int i = 0; i < kBlocks * kOwnGroups * 2; ++i) {
    load_pair(p, own_place(p, part, rank, i), operands[i]);
  }
}

INLINE void store_reduced(const Params& p, const Sums& sums, const Part& part, u32 rank,
                          const OwnOperands& operands) {
  const auto slot = [&](u32 sender, int item) {
    return part.staging + ((sender * kBlocks * kOwnGroups + item) * 32 + threadIdx.x % 32) * 16;
  };
#pragma unroll
  for (int i = 0; i < kBlocks * kGroups; ++i) {
    const int b = i / kGroups, group = i % kGroups;
    post(group / kOwnGroups, slot(rank, b * kOwnGroups + group % kOwnGroups), part.filled,
         &sums[b][4 * group]);
  }
  part.filled.wait(0);
#pragma unroll
  for (int item = 0; item < kBlocks * kOwnGroups; ++item) {
    float total[4] = {};
#pragma unroll
    for (int sender = 0; sender < kSplit; ++sender) {
      const float4 four = *static_cast<const float4*>(__cvta_shared_to_generic(slot(sender, item)));
      total[0] += four.x;
      total[1] += four.y;
      total[2] += four.z;
      total[3] += four.w;
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int i = 2 * item + half;
      store_pair(p, own_place(p, part, rank, i), total + 2 * half, operands[i]);
    }
  }
}
