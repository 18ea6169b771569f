// Reading the weights of a BlockMatMul, which blocked_product.cpp packed for a warp's registers.
//
// A unit is 16 bytes for each lane: 16 columns by 64 of the depth for int4, or 32 for int8. Of each
// chunk of 32, lane l has columns 2 * (l / 4) and the next, at eight depths from 8 * (l % 4).
// Weights have half their range added, which makes them unsigned. Nibble n is depth 2 * (n % 4) + n
// / 4.

constexpr int kChunks = kBits == 4 ? 2 : 1;  // of a unit
constexpr int kUnits = ceil_div(kDepth, 32 * kChunks);
constexpr int kOffset = 1 << (kBits - 1);

using Scale = Params::Tensor_scales::Element;
using Zero = Params::Tensor_zeros::Element;
constexpr bool kWholeZeros = sizeof(Zero) == 1;

INLINE int own_depth(int unit, int chunk) {
  return (unit * kChunks + chunk) * 32 + threadIdx.x % 4 * 8;
}
INLINE int own_column(int tile) { return 16 * tile + threadIdx.x % 32 / 4 * 2; }

// Where the scale and zero of a weight are. Those past the ends take the last.
INLINE Index block_of(int depth, int column) {
  return least<u32>(depth, kDepth - 1) / kBlock * static_cast<Index>(kColumns) +
         least<int>(column, kColumns - 1);
}

// Kept as it came, since converting it would wait for the loads.
struct Unit {
  uint4 words;
  Scale scales[kChunks][2];
  Zero zeros[kChunks][2];

  INLINE void load(const Params& p, int tile, int unit) {
    if (unit >= kUnits) return;
    const Index first = least<int>(tile, ceil_div(kColumns, 16) - 1) * static_cast<Index>(kUnits);
    words = p.weights[(first + unit) * 32 + threadIdx.x % 32];
#pragma unroll
    for (int i = 0; i < 2 * kChunks; ++i) {
      const int depth = kBlock % (32 * kChunks) == 0 ? own_depth(unit, 0) : own_depth(unit, i / 2);
      const Index at = block_of(depth, own_column(tile) + i % 2);
      scales[i / 2][i % 2] = p.scales.data[at];
      if (kHasZeros) zeros[i / 2][i % 2] = p.zeros.data[at];
    }
  }

  INLINE u32 word(int i) const {
    return i == 0 ? words.x : i == 1 ? words.y : i == 2 ? words.z : words.w;
  }
  INLINE float scale(int chunk, int side) const { return widen(scales[chunk][side]); }
  INLINE float zero(int chunk, int side) const {
    return kHasZeros ? static_cast<float>(widen(zeros[chunk][side])) : 0;
  }

  // Eight weights less `zero`. Under the exponent of 2^23, the bits of an integer read as that sum.
  INLINE void get(int chunk, int side, float zero, float (&to)[8]) const {
    const float base = 8388608.0F + kOffset + (kWholeZeros ? zero : 0);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const u32 bits = kBits == 4 ? word(2 * chunk + side) >> (i / 2 * 4 + i % 2 * 16) & 0xF
                                  : word(2 * side + i / 4) >> i % 4 * 8 & 0xFF;
      to[i] = __uint_as_float(bits | 0x4B000000) - base;
      if (kHasZeros && !kWholeZeros) to[i] -= zero;
    }
  }

  // The same, scaled, as pairs of halves. There the exponent is that of 1024.
  INLINE void get(int chunk, int side, u32 (&to)[4]) const {
    const float times = scale(chunk, side);
    const float base = 1024 + kOffset + (kWholeZeros ? zero(chunk, side) : 0);
    const float rest = kHasZeros && !kWholeZeros ? -zero(chunk, side) * times : 0;
    const u32 bases = pack(base, base), scaled = pack(times, times), rests = pack(rest, rest);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      to[i] = kBits == 4 ? (word(2 * chunk + side) >> 4 * i & 0x000F000F) | 0x64006400
                         : __byte_perm(word(2 * side + i / 2), 0x64, i % 2 == 0 ? 0x4140 : 0x4342);
      asm("sub.f16x2 %0, %0, %1; fma.rn.f16x2 %0, %0, %2, %3;"
          : "+r"(to[i])
          : "r"(bases), "r"(scaled), "r"(rests));
    }
  }
};
