// Whole and partial vectors of floats and bytes. Highway has this read once for each instruction
// set.
#if defined(TARE_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TARE_VECTORS_INL_H
#undef TARE_VECTORS_INL_H
#else
#define TARE_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace tare::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Ints = hn::ScalableTag<int32_t>;
using FloatVector = hn::Vec<Floats>;
using IntVector = hn::Vec<Ints>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// These pass on a NaN in `v`. x86 gives the second argument if either is one.
template <class V>
HWY_INLINE V at_least(V v, V low) {
  return HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 ? hn::Max(low, v) : hn::IfThenElse(v < low, low, v);
}
template <class V>
HWY_INLINE V at_most(V v, V high) {
  return HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 ? hn::Min(high, v)
                                                : hn::IfThenElse(high < v, high, v);
}

// The first `lanes` elements, which are float, int32_t or bytes, as floats.
template <class T>
HWY_INLINE FloatVector load_as_floats(const T* from, int64_t lanes) {
  constexpr hn::Rebind<T, Floats> narrow;
  hn::Vec<decltype(narrow)> v;
  if (lanes == kLanes) {
    v = hn::LoadU(narrow, from);
  } else {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    v = hn::MaskedLoad(hn::FirstN(narrow, lanes), narrow, from);
#else
    T some[kLanes] = {};
    std::memcpy(some, from, lanes * sizeof(T));
    v = hn::LoadU(narrow, some);
#endif
  }
  if constexpr (sizeof(T) == 1) {
    return hn::ConvertTo(Floats(), hn::PromoteTo(Ints(), v));
  } else if constexpr (hwy::IsFloat<T>()) {
    return v;
  } else {
    return hn::ConvertTo(Floats(), v);
  }
}

// The reverse. For bytes, the floats must be within their range, and are rounded.
template <class T>
HWY_INLINE void store_as(FloatVector v, T* to, int64_t lanes) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const auto mask = static_cast<__mmask16>((1 << lanes) - 1);
  if constexpr (sizeof(T) == 1) {
    _mm_mask_storeu_epi8(to, mask, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(v.raw)));
  } else {
    _mm512_mask_storeu_ps(to, mask, v.raw);
  }
#else
  constexpr hn::Rebind<T, Floats> narrow;
  T some[kLanes];
  T* const whole = lanes == kLanes ? to : some;
  if constexpr (sizeof(T) == 1) {
    hn::StoreU(hn::DemoteTo(narrow, hn::NearestInt(v)), narrow, whole);
  } else {
    hn::StoreU(v, narrow, whole);
  }
  if (lanes != kLanes) std::memcpy(to, some, lanes * sizeof(T));
#endif
}

}  // namespace tare::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
