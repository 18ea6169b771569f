#include "cpu/kernels/copy.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/copy.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tare::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> d;
constexpr int64_t kLanes = hn::MaxLanes(d);
// Highway's portable float16 knows neither infinities nor rounding.
constexpr bool kHasHalves = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;

HWY_INLINE void copy_row(const float* from, int64_t stride, float* to, int64_t count) {
  int64_t i = 0;
  if (stride == 1) {
    for (; i + kLanes <= count; i += kLanes) hn::StoreU(hn::LoadU(d, from + i), d, to + i);
  } else if (stride == 0) {
    for (; i + kLanes <= count; i += kLanes) hn::StoreU(hn::Set(d, *from), d, to + i);
  } else if (stride == 2) {
#if HWY_TARGET != HWY_SCALAR
    for (; i + kLanes < count; i += kLanes) {
      const float* pair = from + 2 * i;
      hn::StoreU(hn::ConcatEven(d, hn::LoadU(d, pair + kLanes), hn::LoadU(d, pair)), d, to + i);
    }
#endif
  }
  for (; i < count; ++i) to[i] = from[i * stride];
}

HWY_INLINE void transpose_4x4(const float* from, int64_t from_pitch, float* to, int64_t to_pitch) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 4; ++i) copy_row(from + i, from_pitch, to + i * to_pitch, 4);
#else
  constexpr hn::FixedTag<float, 4> quad;
  const auto r0 = hn::LoadU(quad, from);
  const auto r1 = hn::LoadU(quad, from + from_pitch);
  const auto r2 = hn::LoadU(quad, from + 2 * from_pitch);
  const auto r3 = hn::LoadU(quad, from + 3 * from_pitch);
  const auto even_low = hn::InterleaveLower(quad, r0, r2);
  const auto even_high = hn::InterleaveUpper(quad, r0, r2);
  const auto odd_low = hn::InterleaveLower(quad, r1, r3);
  const auto odd_high = hn::InterleaveUpper(quad, r1, r3);
  hn::StoreU(hn::InterleaveLower(quad, even_low, odd_low), quad, to);
  hn::StoreU(hn::InterleaveUpper(quad, even_low, odd_low), quad, to + to_pitch);
  hn::StoreU(hn::InterleaveLower(quad, even_high, odd_high), quad, to + 2 * to_pitch);
  hn::StoreU(hn::InterleaveUpper(quad, even_high, odd_high), quad, to + 3 * to_pitch);
#endif
}

// Takes all that fills blocks of four rows, and returns that many.
int64_t transpose(const float* from, int64_t from_pitch, float* to, int64_t to_pitch, int64_t rows,
                  int64_t columns) {
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4, from += 4, to += 4 * to_pitch) {
    int64_t column = 0;
    for (; column + 4 <= columns; column += 4) {
      transpose_4x4(from + column * from_pitch, from_pitch, to + column, to_pitch);
    }
    for (; column < columns; ++column) {
      for (int i = 0; i < 4; ++i) to[i * to_pitch + column] = from[column * from_pitch + i];
    }
  }
  return row;
}

template <class T>
int64_t widen(const std::byte* bytes, int64_t count, float* to) {
  const T* from = reinterpret_cast<const T*>(bytes);
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes <= count; i += kLanes) {
    const auto narrow = hn::LoadU(hn::Rebind<T, decltype(d)>(), from + i);
    if constexpr (sizeof(T) == 2) {
      hn::StoreU(hn::PromoteTo(d, narrow), d, to + i);
    } else {
      const auto whole = hn::PromoteTo(hn::Rebind<int32_t, decltype(d)>(), narrow);
      hn::StoreU(hn::ConvertTo(d, whole), d, to + i);
    }
  }
  return i;
}

}  // namespace

void copy_floats(const float* from, Strides from_strides, float* to, Strides to_strides,
                 int64_t rows, int64_t columns) {
  if (to_strides.row == 1 && (to_strides.column != 1 || columns == 1)) {
    std::swap(from_strides.row, from_strides.column);
    std::swap(to_strides.row, to_strides.column);
    std::swap(rows, columns);
  }
  int64_t row = 0;
  if (to_strides.column == 1 && from_strides.row == 1 && from_strides.column > 2) {
    row = transpose(from, from_strides.column, to, to_strides.row, rows, columns);
  }
  for (; row < rows; ++row) {
    const float* source = from + row * from_strides.row;
    float* target = to + row * to_strides.row;
    if (to_strides.column == 1) {
      copy_row(source, from_strides.column, target, columns);
      continue;
    }
    for (int64_t i = 0; i < columns; ++i) {
      target[i * to_strides.column] = source[i * from_strides.column];
    }
  }
}

int64_t widen_floats(const std::byte* from, DataType type, int64_t count, float* to) {
  switch (type) {
    case DataType::kFloat16: return kHasHalves ? widen<hwy::float16_t>(from, count, to) : 0;
    case DataType::kInt8: return widen<int8_t>(from, count, to);
    case DataType::kUint8: return widen<uint8_t>(from, count, to);
    default: return 0;
  }
}

int64_t narrow_floats(const float* from, int64_t count, uint16_t* to) {
  constexpr hn::Rebind<hwy::float16_t, decltype(d)> halves;
  int64_t i = 0;
  for (; kHasHalves && i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(halves, hn::LoadU(d, from + i)), halves,
               reinterpret_cast<hwy::float16_t*>(to + i));
  }
  return i;
}

}  // namespace tare::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tare::cpu {

HWY_EXPORT(copy_floats);
void copy_floats(const float* from, Strides from_strides, float* to, Strides to_strides,
                 int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(copy_floats)(from, from_strides, to, to_strides, rows, columns);
}

HWY_EXPORT(widen_floats);
int64_t widen_floats(const std::byte* from, DataType type, int64_t count, float* to) {
  return HWY_DYNAMIC_DISPATCH(widen_floats)(from, type, count, to);
}

HWY_EXPORT(narrow_floats);
int64_t narrow_floats(const float* from, int64_t count, uint16_t* to) {
  return HWY_DYNAMIC_DISPATCH(narrow_floats)(from, count, to);
}

}  // namespace tare::cpu
#endif
