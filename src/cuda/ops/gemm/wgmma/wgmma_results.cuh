// How wgmma_conv.cu's sums begin, and the ways in which they leave.
//
// A warp holds 16 rows of each of its blocks. Of each group of eight columns, lane l has four sums:
// columns 2 * (l % 4) and the next, of row l / 4 and then of row l / 4 + 8.
#include "merged_groups.cuh"
#include "wgmma_tiles.cuh"

using Sums = Sum[kBlocks][kTileN / 2];
constexpr int kGroups = kTileN / 8;

// The first of a pair of columns. With kQuads the weights were shuffled, so that a lane's pairs of
// two groups are four neighbours.
INLINE u32 column_of(int group, u32 pair) {
  return kQuads ? group / 2 * 16 + 4 * pair + group % 2 * 2 : 8 * group + 2 * pair;
}

// As hopper.cuh's, for integer sums and for fragments.
template <class Integer, int N>
INLINE void hold(Integer (&words)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "+r"(words[i])::"memory");
}

// One warp's part of a tile.
struct Part {
  u32 block;
  u32 row;
  u32 column;
  u32 staging;
  Barrier filled;  // the staging buffer, by TMA or by other blocks

  INLINE Place place(const Params& p, int b, int group, int half) const {
    const u32 lane = threadIdx.x % 32;
    return place_of(p, block + b, row + 8 * half + lane / 4, column + column_of(group, lane % 4));
  }
};

// Sums start from the bias, whose load then overlaps the wait for the first stage.
INLINE void begin_sums(const Params& p, Sums& sums, const Part& part, bool with_bias) {
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    float bias[2] = {0, 0};
#ifdef BIAS
    const u32 column = part.column + column_of(group, threadIdx.x % 4);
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

#ifdef MIXES_GROUPS
INLINE void unmix(const Params& p, Sums& sums, const Part& part) {
#pragma unroll
  for (int n = 0; n < (kColumns % kTileN == 0 ? 0 : kBlocks * kTileN / 2); ++n) {
    // Columns past the end may hold anything.
    if (part.column + column_of(n / 4 % kGroups, 0) >= kColumns)
      sums[n / (4 * kGroups)][n % (4 * kGroups)] = 0;
  }
  unmix_groups<kBlocks * kTileN / 2>(
      [&](int n) -> float& { return sums[n / (4 * kGroups)][n % (4 * kGroups)]; },
      [&](int n) {
        Place place = part.place(p, n / (4 * kGroups), n / 4 % kGroups, n / 2 % 2);
        place.at[1] = min(place.at[1] + n % 2, kOutChannels - 1);
#ifdef BIAS
        return own_group_sum(p, place.at) + widen(*address(p.BIAS, place.at));
#else
        return own_group_sum(p, place.at);
#endif
      });
  __syncwarp();
}
#endif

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

INLINE void store_pair(const Params& p, const Place& place, const Sum* sums,
                       const Operands (&pair)[2]) {
  const Sum results[2] = {sums[0], sums[1]};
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

// Operands are loaded for several pairs at a time, as y may overlap them and so no load could move
// above a store.
INLINE void store_directly(const Params& p, const Sums& sums, const Part& part) {
  constexpr int kBatch = kGroups % 4 == 0 ? 4 : 2;
#pragma unroll
  for (int i = 0; i < 2 * kBlocks * kGroups; i += kBatch) {
    const int b = i / (2 * kGroups), half = i / kGroups % 2, first = i % kGroups;
    Operands pairs[kBatch][2];
#pragma unroll
    for (int j = 0; j < kBatch; ++j) load_pair(p, part.place(p, b, first + j, half), pairs[j]);
#pragma unroll
    for (int j = 0; j < kBatch; ++j) {
      const int group = first + j;
      if (column_of(group, 0) >= kColumns) continue;
      store_pair(p, part.place(p, b, group, half), &sums[b][4 * group + 2 * half], pairs[j]);
    }
  }
}

INLINE float larger(float a, float b) { return fn_max(a, b); }
INLINE int larger(int a, int b) { return max(a, b); }

// The maximum of 2 x 2 pixels, in one plane or two. A lane holds those above each other, and trades
// with the lane that holds those beside them: each ends up with one of two groups of columns.
INLINE void store_pooled(const Params& p, const Sums& sums, const Part& part) {
  const bool right = threadIdx.x / 4 % 2 != 0;
#pragma unroll
  for (int i = 0; i < kBlocks / kPool(kD) * kGroups; i += 2) {
    const int b = i / kGroups * kPool(kD), group = i % kGroups;
    if (8 * group >= kColumns) continue;
    const auto most = [&](int sum) {
      const Sum *front = sums[b] + sum, *back = sums[b + kPool(kD) - 1] + sum;
      const Sum first = larger(front[0], front[2]);
      return kPool(kD) == 1 ? first : larger(first, larger(back[0], back[2]));
    };
    Sum pooled[2];
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      const Sum even = most(4 * group + c), odd = most(4 * group + 4 + c);
      pooled[c] = larger(right ? odd : even, __shfl_xor_sync(~0U, right ? even : odd, 4));
    }
    const Place place = part.place(p, b, group + right, 0);
    Operands pair[2];
    load_pair(p, place, pair);
    store_pair(p, place, pooled, pair);
  }
}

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
    float bits[4];
#pragma unroll
    for (int n = 0; n < 4; ++n) bits[n] = from_bits<float>(bits_of(sums[b][4 * group + n]));
    post(group / kOwnGroups, slot(rank, b * kOwnGroups + group % kOwnGroups), part.filled, bits);
  }
  part.filled.wait(0);
#pragma unroll
  for (int item = 0; item < kBlocks * kOwnGroups; ++item) {
    Sum total[4] = {};
#pragma unroll
    for (int sender = 0; sender < kSplit; ++sender) {
      const uint4 four = *static_cast<const uint4*>(__cvta_shared_to_generic(slot(sender, item)));
      total[0] += from_bits<Sum>(four.x);
      total[1] += from_bits<Sum>(four.y);
      total[2] += from_bits<Sum>(four.z);
      total[3] += from_bits<Sum>(four.w);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int i = 2 * item + half;
      store_pair(p, own_place(p, part, rank, i), total + 2 * half, operands[i]);
    }
  }
}
