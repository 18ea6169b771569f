// What the plain products multiply at once: an element, or with DOTS_BYTES four bytes, by dp4a.
#include "product.cuh"

#ifdef DOTS_BYTES
constexpr int kChunkWords = kChunk / 4;
template <class Element>
using Word = u32;

INLINE u32 factor_of(u32 word) { return word; }
INLINE void add_product(u32 a, u32 b, Sum& sum) { atom(&sum, &a, &b); }
#else
constexpr int kChunkWords = kChunk;
template <class Element>
using Word = Element;

template <class Element>
INLINE Sum factor_of(Element element) {
  return widen(element);
}
INLINE void add_product(float a, float b, float& sum) { sum = fmaf(a, b, sum); }
INLINE void add_product(int a, int b, int& sum) { sum += a * b; }
#endif
