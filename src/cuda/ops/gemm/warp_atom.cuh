// Products of 16 rows, 8 columns and 32 bytes of depth, by any atom of a warp. The fragments are as
// mma.cuh describes them, with a register holding four bytes of any type.
#include "atom.cuh"

INLINE void multiply_fragments(Sum* sums, const u32* a, const u32* b) {
#pragma unroll
  for (int piece = 0; piece < 2; piece += ceil_div(kAtomBytes, 16)) {
#pragma unroll
    for (int half = 0; half < 2; half += kAtomRows / 8) {
      atom(sums + 2 * half, a + 2 * piece + half, b + piece);
    }
  }
}

// With the high parts' fragment first in each of a and b. Tensor cores round each sum towards zero,
// which a long chain of them would show, so the ordinary units do the adding up.
INLINE void multiply_split(Sum* sums, const u32* a, const u32* b) {
  Sum part[4] = {};
  multiply_fragments(part, a + 4, b);
  multiply_fragments(part, a, b + 2);
  multiply_fragments(part, a, b);
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] += part[i];
}
