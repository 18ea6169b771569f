// How wgmma_conv.cu's results leave through a warp's staging buffer and TMA, where y has channels
// last. A residual comes in the same way, and the results take its place.
#include "wgmma_results.cuh"

#ifdef STAGED
using Stored = Params::Tensor_y::Element;
constexpr int kBoxRowBytes = sizeof(Stored) * kBoxColumns;
constexpr int kBoxBytes = 16 * kBoxRowBytes;
constexpr int kBoxes = kTileN / kBoxColumns;  // of a block
// What is packed: a Quantised, or a float, whatever the formula's type.
template <bool kSigned>
INLINE Quantised<kSigned> as_result(Quantised<kSigned> value) {
  return value;
}
INLINE float as_result(float value) { return value; }
using Unpacked = decltype(as_result(Final()));
constexpr int kPerWord = 4 / sizeof(Stored);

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

// A word's worth of results. For fp8 this is also the formula's last term.
INLINE u32 packed(const float* values, float) { return __float_as_uint(values[0]); }
INLINE u32 packed(const float* values, f16) { return pack(values[0], values[1]); }
INLINE u32 packed(const float* values, bf16) { return pack_bfloat16(values[0], values[1]); }
INLINE u32 packed(const float* values, f8) {
  u32 word;
  asm("{.reg .b16 l, h; cvt.rn.satfinite.e4m3x2.f32 l, %2, %1;"
      " cvt.rn.satfinite.e4m3x2.f32 h, %4, %3; mov.b32 %0, {l, h};}"
      : "=r"(word)
      : "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]));
  return word;
}
template <bool kSigned>
INLINE u32 packed(const Quantised<kSigned>* values, Stored) {
  return pack(values);
}

// Element i of a word.
template <class Element>
INLINE auto unpacked(u32 word, int i, Element) {
  return widen(from_bits<Element>(word >> 8 * sizeof(Element) * i));
}
INLINE float unpacked(u32 word, int i, f16) { return i == 0 ? unpack(word).x : unpack(word).y; }
INLINE int unpacked(u32 word, int i, i8 type) { return byte_of(word, i, type); }
INLINE int unpacked(u32 word, int i, u8 type) { return byte_of(word, i, type); }

// A lane's four words of 32 bytes of the warp's rows. Types of less than a word go as matrices.
struct StagedWords {
  u32 address;

  INLINE StagedWords(u32 box, int byte) {
    const u32 lane = threadIdx.x % 32;
    const u32 own = kPerWord > 1 ? lane % 16 * kBoxRowBytes + lane / 16 * 16
                                 : lane / 4 * kBoxRowBytes + lane % 4 * 8;
    address = box + (swizzle<kBoxRowBytes>(own) ^ byte);
  }
  INLINE uint2& pair(int half) const {
    return *static_cast<uint2*>(__cvta_shared_to_generic(address + half * 8 * kBoxRowBytes));
  }
  INLINE void load(u32* words) const {
    if (kPerWord > 1) return load_matrices(words, address);
    const uint2 upper = pair(0), lower = pair(1);
    words[0] = upper.x, words[1] = upper.y, words[2] = lower.x, words[3] = lower.y;
  }
  INLINE void store(const u32* words) const {
    if (kPerWord > 1) return store_matrices(address, words);
    pair(0) = {words[0], words[1]};
    pair(1) = {words[2], words[3]};
  }
};

INLINE void stage(const Params& p, const Sums& sums, const Part& part, int b, int first_group,
                  StagedWords staged) {
  u32 words[4];
#ifdef RESIDUAL
  staged.load(words);
#endif
  Unpacked results[4 * kPerWord];
#pragma unroll
  for (int i = 0; i < 2 * kPerWord; ++i) {
    const int half = kQuads ? i / 2 % 2 : i % 2;
    const int group = first_group + (kQuads ? i / 4 * 2 + i % 2 : i / 2);
    // Unless the formula needs a position or other operands, the next three lines compile away.
    const Place place = part.place(p, b, group, half);
    Operands pair[2];
    load_pair(p, place, pair);
#ifdef RESIDUAL
#pragma unroll
    for (int n = 2 * i; n < 2 * i + 2; ++n) {
      pair[n % 2].RESIDUAL =
          unpacked(words[n / kPerWord], n % kPerWord, decltype(Params::RESIDUAL)::Element());
    }
#endif
    const Sum own[2] = {sums[b][4 * group + 2 * half], sums[b][4 * group + 2 * half + 1]};
    Final values[2];
    apply_formula<kAxis(kC)>(p, place.at, own, pair, values);
    results[2 * i] = values[0], results[2 * i + 1] = values[1];
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) words[i] = packed(results + i * kPerWord, Stored());
  staged.store(words);
}

INLINE void store_staged(const Params& p, const Sums& sums, const Part& part) {
#pragma unroll
  for (int i = 0; i < kBlocks * kBoxes; ++i) {
    const int b = i / kBoxes, box = i % kBoxes;
#pragma unroll
    for (int byte = 0; byte < kBoxRowBytes; byte += 32) {
      stage(p, sums, part, b, (box * kBoxColumns + byte / sizeof(Stored)) / 8,
            {staged_box(part, b, box), byte});
    }
    publish_shared();
    __syncwarp();
    const u32 column = part.column + box * kBoxColumns;
    if ((kColumns % kTileN == 0 || column < kColumns) && one_lane()) {
#pragma unroll
      for (int copy = 0; copy < kCopies(kW) * kCopies(kH) * kCopies(kD); ++copy) {
        send_box(staged_box(part, b, box), p.y_maps[kPhased ? column / kOutChannels : copy],
                 kPhased ? column % kOutChannels : column,
                 mapped_pixel(p, part.block + b, part.row));
      }
    }
  }
}
#endif
