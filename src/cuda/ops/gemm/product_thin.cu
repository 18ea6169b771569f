// A convolution or matrix product with few rows, whose time is that of reading b once.
//
// Work:     a warp takes kRows x kColumns results, and its lanes share the depth. Sums are fp32.
// Aliasing: y may be an operand.
#include "product.cuh"

template <class Element>
INLINE void load_chunk(const Element* from, bool exists, float (&to)[kChunk]) {
  Packet<Element, kChunk> packet = {};
  if (exists) packet = *reinterpret_cast<const Packet<Element, kChunk>*>(from);
  packet.get(to);
}

KERNEL kernel(PARAMS p) {
  constexpr int kWarps = kThreads / 32;
  const int lane = threadIdx.x % 32;
  const Tile tile = tile_of<kRows, kWarps * kColumns>(p, blockIdx.x);
  const int first_column = tile.first_column + threadIdx.x / 32 * kColumns;
  Row rows[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) rows[i] = row_of(p, tile.part, tile.first_row + i);
  await_predecessor();

  float sums[kRows * kColumns] = {};
#pragma unroll 4
  for (int base = 0; base < tile.part.chunks; base += 32) {
    const Depth depth = depth_of(p, tile.part, base + lane);
    float w[kColumns][kChunk];
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      load_chunk(p.b.data + (column_offset(p, first_column + j) + depth.b_offset),
                 depth.channels > 0, w[j]);
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      float x[kChunk];
      load_chunk(p.a.data + (rows[i].offset + depth.a_offset), has(rows[i], depth), x);
#pragma unroll
      for (int n = 0; n < kColumns * kChunk; ++n) {
        float& sum = sums[i * kColumns + n / kChunk];
        sum = fmaf(x[n % kChunk], w[n / kChunk][n % kChunk], sum);
      }
    }
  }

  // Lane n finishes result n.
  static_assert(kRows * kColumns <= 32, "");
  float own = 0;
#pragma unroll
  for (int n = 0; n < kRows * kColumns; ++n) {
#pragma unroll
    for (int apart = 1; apart < 32; apart *= 2) sums[n] += __shfl_xor_sync(~0U, sums[n], apart);
    if (lane == n) own = sums[n];
  }
  Place place = place_of(p, tile.part, tile.first_row + lane / kColumns);
  const int column = first_column + lane % kColumns;
  place.at[kColumnAxis] += column;
  if (lane < kRows * kColumns && place.exists && column < p.columns) finish(p, place.at, own);
}
