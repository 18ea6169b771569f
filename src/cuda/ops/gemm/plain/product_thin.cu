// A convolution or matrix product with few rows, whose time is that of reading b once.
//
// Work:     a warp takes kRows x kColumns results, and its lanes share the depth.
// Aliasing: y may be an operand.
#include "plain_words.cuh"

using Factor = decltype(factor_of(Word<A>()));

template <class Element>
INLINE void load_chunk(const Element* from, bool exists, Factor (&to)[kChunkWords]) {
  Packet<Word<Element>, kChunkWords> packet = {};
  if (exists) packet = *reinterpret_cast<const decltype(packet)*>(from);
#ifdef DOTS_BYTES
#pragma unroll
  for (int i = 0; i < kChunkWords; ++i) to[i] = packet.items[i];
#else
  packet.get(to);
#endif
}

// Asks for the start of a warp's weights while the kernel before still runs.
INLINE void warm_weights(const Params& p, const Tile& tile, int first_column) {
#if __CUDA_ARCH__ >= 900
  const int first = threadIdx.x % 32 * (128 / sizeof(B));
  if (!kPackedB || first >= p.b_column_stride) return;
#pragma unroll
  for (int j = 0; j < kColumns; ++j) {
    const Index offset = tile.part.b_offset + column_offset(p, first_column + j) + first;
    asm volatile("prefetch.global.L2 [%0];" ::"l"(p.b.data + offset));
  }
#endif
}

KERNEL kernel(PARAMS p) {
  constexpr int kWarps = kThreads / 32;
  const int lane = threadIdx.x % 32;
  const Tile tile = tile_of<kRows, kWarps * kColumns>(p, blockIdx.x);
  const int first_column = tile.first_column + threadIdx.x / 32 * kColumns;
  Row rows[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) rows[i] = row_of(p, tile.part, tile.first_row + i);
  warm_weights(p, tile, first_column);
  await_predecessor();

  Sum sums[kRows * kColumns] = {};
#pragma unroll 4
  for (int base = 0; base < tile.part.chunks; base += 32) {
    const Depth depth = depth_of(p, tile.part, base + lane);
    Factor w[kColumns][kChunkWords];
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      load_chunk(p.b.data + (column_offset(p, first_column + j) + depth.b_offset),
                 depth.channels > 0, w[j]);
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      Factor x[kChunkWords];
      load_chunk(p.a.data + (rows[i].offset + depth.a_offset), has(p, rows[i], depth), x);
#pragma unroll
      for (int n = 0; n < kColumns * kChunkWords; ++n) {
        const int j = n / kChunkWords, k = n % kChunkWords;
        add_product(x[k], w[j][k], sums[i * kColumns + j]);
      }
    }
  }

  // Lane n finishes result n.
  static_assert(kRows * kColumns <= 32, "");
  Sum own = 0;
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
