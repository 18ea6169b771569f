// Making fragments for an atom, which Multiplier::declare() in atoms.h describes.

// A value's bits, in the low part of a word.
template <class Element>
INLINE Element from_bits(u32 bits) {
  union {
    u32 bits;
    Element element;
  } both = {bits};
  return both.element;
}
template <class Element>
INLINE u32 bits_of(Element element) {
  union {
    u32 bits;
    Element element;
  } both = {0};
  both.element = element;
  return both.bits;
}

template <class A, class B>
struct Same {
  static constexpr bool kValue = false;
};
template <class A>
struct Same<A, A> {
  static constexpr bool kValue = true;
};

// For sm_80 and later.
INLINE u32 pack_bfloat16(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// Tensor cores would cut the low bits off, and so shrink every sum.
INLINE u32 to_tf32(u32 bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

// Two floats become a pair of high parts, in `first`, and a pair of low parts. A high part is
// always finite, so that the largest floats and the infinities keep their meaning.
INLINE void split(u32& first, u32& second) {
  const float x = __uint_as_float(first), y = __uint_as_float(second);
#if __CUDA_ARCH__ >= 900 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1201
  asm("cvt.rn.satfinite.bf16x2.f32 %0, %1, %2;" : "=r"(first) : "f"(y), "f"(x));
#else
  constexpr float kMost = 3.38953139e38F;
  first = pack_bfloat16(fmaxf(fminf(x, kMost), -kMost), fmaxf(fminf(y, kMost), -kMost));
#endif
  second = pack_bfloat16(x - __uint_as_float(first << 16), y - __uint_as_float(first & 0xFFFF0000));
}

// Sixteen rows by sixteen floats, as two calls of load_matrices() left them, become the fragment of
// high parts and then that of low parts.
INLINE void split_rows(u32* a) {
#pragma unroll
  for (int i = 0; i < 4; ++i) split(a[i / 2 * 4 + i % 2], a[i / 2 * 4 + i % 2 + 2]);
  const u32 low[2] = {a[2], a[3]};
  a[2] = a[4], a[3] = a[5];
  a[4] = low[0], a[5] = low[1];
}
