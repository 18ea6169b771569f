// A product with blocks of int4 or int8 weights, which go from memory straight to the registers of
// the one warp that needs them, and are expanded there. With few rows its time is that of the read.
//
// Work:     a warp takes kColumnTiles x 16 columns of kRows rows, and keeps kAhead units of weights
//           on their way. kSlices warps share the depth, and add up in a fixed order.
// Atoms:    with USES_ATOM the weights are an atom's 16 rows, and eight rows of a are its columns.
//           Without, each lane sums its own depths.
// Aliasing: y may be an operand.
// Ordering: only weights are read before await_predecessor().
#include "blocked_weights.cuh"
#ifdef USES_ATOM
#include "warp_atom.cuh"
constexpr int kRowsEach = kRows / 4;  // of a lane
#else
constexpr int kRowsEach = kRows;
#endif

constexpr int kWarpsAcross = kThreads / 32 / kSlices;
using Sums = float[kColumnTiles][kRowsEach][2];
using Units = Unit[kColumnTiles];

// Rows past the end repeat the last, and depths past the end are zeros.
INLINE void load_eight(const Params& p, int row, int depth, float (&to)[8]) {
  int at[2] = {least<int>(row, p.a.size(0) - 1), depth};
#pragma unroll
  for (int i = 0; i < 8; ++i) to[i] = 0;
  if (depth + 8 <= kDepth) {
    load_row<1>(p.a, at, to);
  } else if (depth < kDepth) {
#pragma unroll
    for (int i = 0; i < kDepth % 8; ++i, ++at[1]) to[i] = widen(*address(p.a, at));
  }
}

#ifdef USES_ATOM
INLINE int own_row(int i) { return i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; }

// Eight values as the atom takes them: four pairs, and where they are split the four low pairs.
struct Eight {
  u32 pairs[2][4];

  INLINE void set(const float (&values)[8]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float first = values[2 * i], second = values[2 * i + 1];
      pairs[0][i] = __float_as_uint(first), pairs[1][i] = __float_as_uint(second);
      if (kSplitsFactors) split(pairs[0][i], pairs[1][i]);
      if (Same<FactorA, bf16>::kValue) pairs[0][i] = pack_bfloat16(first, second);
      if (Same<FactorA, f16>::kValue) pairs[0][i] = pack(first, second);
    }
  }

  INLINE void set(const Params& p, int row, int depth) {
    using A = Params::Tensor_a;
    if (Same<A::Element, FactorA>::kValue && A::run(1) == 8 && kDepth % 8 == 0) {
      const int at[2] = {least<int>(row, p.a.size(0) - 1), depth};
      uint4 four = {};
      if (depth < kDepth) four = *reinterpret_cast<const uint4*>(address(p.a, at));
      pairs[0][0] = four.x, pairs[0][1] = four.y, pairs[0][2] = four.z, pairs[0][3] = four.w;
      return;
    }
    float values[8];
    load_eight(p, row, depth, values);
    set(values);
  }

  INLINE void set(const Unit& unit, int chunk, int side) {
    if (Same<FactorA, f16>::kValue) return unit.get(chunk, side, pairs[0]);
    float values[8];
    unit.get(chunk, side, unit.zero(chunk, side), values);
#pragma unroll
    for (float& value : values) value *= unit.scale(chunk, side);
    set(values);
  }
};

INLINE void multiply(const Params& p, const Units& units, int, int first_row, int depth, int chunk,
                     Sums& sums) {
  Eight x[kRows / 8];
#pragma unroll
  for (int i = 0; i < kRows / 8; ++i) x[i].set(p, first_row + 8 * i + threadIdx.x % 32 / 4, depth);
#pragma unroll
  for (int tile = 0; tile < kColumnTiles; ++tile) {
    Eight w[2];
    w[0].set(units[tile], chunk, 0);
    w[1].set(units[tile], chunk, 1);
#pragma unroll
    for (int n = 0; n < kRows / 4; ++n) {
      const int i = n % (kRows / 8), pair = n / (kRows / 8) * 2;
      u32 a[8], b[4];
      float c[4];
#pragma unroll
      for (int k = 0; k < 8; ++k)
        a[k] = w[k % 2].pairs[kSplitsFactors ? k / 4 : 0][pair + k / 2 % 2];
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        b[k] = x[i].pairs[kSplitsFactors ? k / 2 : 0][pair + k % 2];
        c[k] = sums[tile][2 * i + k % 2][k / 2];
      }
      kSplitsFactors ? multiply_split(c, a, b) : multiply_fragments(c, a, b);
#pragma unroll
      for (int k = 0; k < 4; ++k) sums[tile][2 * i + k % 2][k / 2] = c[k];
    }
  }
}

INLINE bool gather_lanes(Sums&) { return true; }
#else
INLINE int own_row(int i) { return i; }

INLINE void multiply(const Params& p, const Units& units, int first_tile, int first_row, int depth,
                     int chunk, Sums& sums) {
  constexpr bool kOneBlock = kBlock % 8 == 0;  // holds a lane's eight depths
  float w[2 * kColumnTiles][8];
#pragma unroll
  for (int j = 0; j < 2 * kColumnTiles; ++j) {
    const Unit& unit = units[j / 2];
    unit.get(chunk, j % 2, kOneBlock ? unit.zero(chunk, j % 2) : 0, w[j]);
#pragma unroll
    for (int k = 0; k < (kOneBlock ? 0 : 8); ++k) {
      const Index at = block_of(depth + k, own_column(first_tile + j / 2) + j % 2);
      if (kHasZeros) w[j][k] -= widen(p.zeros.data[at]);
      w[j][k] *= widen(p.scales.data[at]);
    }
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    float x[8];
    load_eight(p, first_row + i, depth, x);
#pragma unroll
    for (int j = 0; j < 2 * kColumnTiles; ++j) {
      float part = 0;
#pragma unroll
      for (int k = 0; k < 8; ++k) part = fmaf(x[k], w[j][k], part);
      sums[j / 2][i][j % 2] += part * (kOneBlock ? units[j / 2].scale(chunk, j % 2) : 1);
    }
  }
}

// Adds up the four lanes that have the same columns. True for the one that is to go on.
INLINE bool gather_lanes(Sums& sums) {
#pragma unroll
  for (int n = 0; n < 2 * kRows * kColumnTiles; ++n) {
    float& sum = sums[n / (2 * kRows)][n / 2 % kRows][n % 2];
    sum += __shfl_xor_sync(~0U, sum, 1);
    sum += __shfl_xor_sync(~0U, sum, 2);
  }
  return threadIdx.x % 4 == 0;
}
#endif

// Leaves the totals with the first slice.
INLINE void add_slices(int slice, Sums& sums) {
  constexpr int kPairs = kColumnTiles * kRowsEach, kSliceThreads = kThreads / kSlices;
  __shared__ float2 shared[kSlices > 1 ? (kSlices - 1) * kPairs : 1][kSliceThreads];
  const int own = threadIdx.x % kSliceThreads;
#pragma unroll
  for (int n = 0; n < kPairs; ++n) {
    const float* pair = sums[n / kRowsEach][n % kRowsEach];
    if (slice > 0) shared[(slice - 1) * kPairs + n][own] = {pair[0], pair[1]};
  }
  __syncthreads();
  if (slice > 0) return;
#pragma unroll
  for (int n = 0; n < (kSlices - 1) * kPairs; ++n) {
    float* pair = sums[n % kPairs / kRowsEach][n % kRowsEach];
    pair[0] += shared[n][own].x, pair[1] += shared[n][own].y;
  }
}

KERNEL kernel(PARAMS p) {
  // Neighbouring blocks read the same weights, which then come from L2.
  const int down = ceil_div<int>(p.a.size(0), kRows);
  const int first_row = blockIdx.x % down * kRows;
  const int slice = threadIdx.x / 32 / kWarpsAcross;
  const int first_tile =
      (blockIdx.x / down * kWarpsAcross + threadIdx.x / 32 % kWarpsAcross) * kColumnTiles;

  Units ring[kAhead] = {};
#pragma unroll
  for (int n = 0; n < kAhead * kColumnTiles; ++n) {
    const int i = n / kColumnTiles, tile = n % kColumnTiles;
    ring[i][tile].load(p, first_tile + tile, slice + i * kSlices);
  }
  await_predecessor();

  // A unit past the end is an old one, and meets zeros.
  Sums sums = {};
#pragma unroll 1
  for (int first = slice; first < kUnits; first += kAhead * kSlices) {
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      const int unit = first + i * kSlices;
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        multiply(p, ring[i], first_tile, first_row, own_depth(unit, chunk), chunk, sums);
      }
#pragma unroll
      for (int tile = 0; tile < kColumnTiles; ++tile) {
        ring[i][tile].load(p, first_tile + tile, unit + kAhead * kSlices);
      }
    }
  }

  const bool speaks = gather_lanes(sums);
  if (kSlices > 1) add_slices(slice, sums);
  if (slice > 0 || !speaks) return;
#pragma unroll
  for (int n = 0; n < kColumnTiles * kRowsEach; ++n) {
    const int tile = n % kColumnTiles, i = n / kColumnTiles;
    const int at[2] = {first_row + own_row(i), own_column(first_tile + tile)};
    if (at[0] < p.y.size(0)) finish_clipped<1>(p, at, sums[tile][i]);
  }
}
