#include "cpu/kernels/integers.h"

#include <algorithm>
#include <atomic>

#include "cpu/runtime/layout.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/integers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/unroll.h"
#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tare::cpu::HWY_NAMESPACE {
namespace {

constexpr Ints d;
constexpr int kRows = kIntegerTileRows;

// Highway 1.0 has no dot product of bytes, and a target for each would double all the kernels. So
// the one instruction is written out, and the CPU is asked for it.
#if defined(__x86_64__) && HWY_TARGET <= HWY_AVX2
#define TARE_HAS_DOT 1
constexpr Group kDotGroup = Group::kUint8;

bool has_dot() {
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned e = 0;
  __get_cpuid_count(7, HWY_TARGET == HWY_AVX2 ? 1 : 0, &a, &b, &c, &e);
  return ((HWY_TARGET == HWY_AVX2 ? a >> 4 : c >> 11) & 1) != 0;  // AVX-VNNI, AVX512-VNNI
}
HWY_INLINE void add_dot(IntVector left, IntVector right, IntVector& sum) {
#if HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(left.raw), "x"(right.raw));
#else
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
#endif
}
#elif defined(__aarch64__) && HWY_TARGET == HWY_NEON
#define TARE_HAS_DOT 1
constexpr Group kDotGroup = Group::kInt8;

bool has_dot() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
HWY_INLINE void add_dot(IntVector left, IntVector right, IntVector& sum) {
  asm(".arch armv8.2-a+dotprod+crypto\n\tsdot %0.4s, %1.16b, %2.16b"
      : "+w"(sum.raw)
      : "w"(left.raw), "w"(right.raw));
}
#else
#define TARE_HAS_DOT 0
constexpr Group kDotGroup = Group::kInt16;

bool has_dot() { return false; }
HWY_INLINE void add_dot(IntVector /*left*/, IntVector /*right*/, IntVector& /*sum*/) {}
#endif

// NEON keeps the two halves of a vector's products apart until the end.
HWY_INLINE void add_pairs(IntVector left, IntVector right, IntVector& sum, IntVector& rest) {
#if HWY_TARGET == HWY_SCALAR
  const int32_t low = static_cast<int16_t>(left.raw) * static_cast<int16_t>(right.raw);
  sum += hn::Set(d, low + (left.raw >> 16) * (right.raw >> 16)) + rest;
#else
  constexpr hn::Repartition<int16_t, Ints> shorts;
  sum = hn::ReorderWidenMulAccumulate(d, hn::BitCast(shorts, left), hn::BitCast(shorts, right), sum,
                                      rest);
#if HWY_TARGET == HWY_AVX2
  asm volatile("" : "+x"(sum.raw));  // else compilers mix the terms up, and spill
#endif
#endif
}

// As many as leave the sums in registers.
template <bool kDots>
constexpr int kMostVectors = kLanes == 16 || (kDots && HWY_ARCH_ARM_A64) ? 4 : 2;

// The tiles of one column, from `row` to `end`. The last may repeat the last row.
template <bool kDots, int kHeight, int kVectors>
HWY_NOINLINE void multiply_tiles(const IntegerProduct& given, int64_t row, int64_t end,
                                 int64_t column) {
  const IntegerProduct p = given;
  int64_t offsets[kVectors];
  TARE_EACH(j, kVectors) {
    const int64_t first = column + j * kLanes;
    offsets[j] = first / kPanel * p.right_pitch + first % kPanel * 4;
  }
  const std::byte* const coming = p.ahead.data != nullptr ? p.ahead.data : p.right;
  for (int64_t panel = 0; row < end; row += kHeight) {
    const std::byte* rows[kHeight];
    TARE_EACH(i, kHeight) rows[i] = p.left + std::min(row + i, end - 1) * p.left_pitch;
    IntVector sums[kHeight][kVectors];
    IntVector rests[kHeight][kVectors];
    TARE_EACH(i, kHeight) TARE_EACH(j, kVectors) sums[i][j] = rests[i][j] = hn::Zero(d);

    // Each tile fetches one of the panels that come next.
    const std::byte* const ahead = coming + panel * p.ahead.pitch;
    if (++panel * kPanel >= p.columns) panel = 0;
    for (int64_t at = 0; at < p.groups * 4; at += 4) {
      __builtin_prefetch(ahead + at * kPanel, 0, 2);
      IntVector b[kVectors];
      TARE_EACH(j, kVectors)
      b[j] = hn::LoadU(d, reinterpret_cast<const int32_t*>(p.right + offsets[j] + at * kPanel));
      TARE_EACH(i, kHeight) {
        int32_t group = 0;
        std::memcpy(&group, rows[i] + at, sizeof(group));
        const IntVector a = hn::Set(d, group);
        TARE_EACH(j, kVectors)
        kDots ? add_dot(a, b[j], sums[i][j]) : add_pairs(a, b[j], sums[i][j], rests[i][j]);
      }
    }

    int32_t* const to = p.sums + row * p.sums_pitch + column;
    if constexpr (!kDots) {
      TARE_EACH(i, kHeight)
      TARE_EACH(j, kVectors) sums[i][j] = hn::RearrangeToOddPlusEven(sums[i][j], rests[i][j]);
    }
    if (p.resumes) {
      TARE_EACH(i, kHeight)
      TARE_EACH(j, kVectors) sums[i][j] += hn::LoadU(d, to + i * p.sums_pitch + j * kLanes);
    }
    if (p.less != nullptr) {
      TARE_EACH(j, kVectors)
      TARE_EACH(i, kHeight) sums[i][j] -= hn::LoadU(d, p.less + column + j * kLanes);
    }
    if (p.to_floats) {
      TARE_EACH(i, kHeight)
      TARE_EACH(j, kVectors) sums[i][j] = hn::BitCast(d, hn::ConvertTo(Floats(), sums[i][j]));
    }
    TARE_EACH(i, kHeight)
    TARE_EACH(j, kVectors) hn::StoreU(sums[i][j], d, to + i * p.sums_pitch + j * kLanes);
  }
}

// Covers the columns from `column` on with tiles of this width, and then with narrower ones.
template <bool kDots, int kVectors>
void multiply_columns(const IntegerProduct& product, int64_t column) {
  const int64_t rest = product.rows % kRows;
  const int64_t tall = rest > 2 ? product.rows : product.rows - rest;
  for (; column + (kVectors - 1) * kLanes < product.columns; column += kVectors * kLanes) {
    if (tall > 0) multiply_tiles<kDots, kRows, kVectors>(product, 0, tall, column);
    if (tall < product.rows)
      multiply_tiles<kDots, 1, kVectors>(product, tall, product.rows, column);
  }
  if constexpr (kVectors > 1) multiply_columns<kDots, kVectors / 2>(product, column);
}

// Two moves that may overlap cover any count from one size to twice that.
template <int64_t kSize>
void copy_rows(const std::byte* from, int64_t step, std::byte* to, int64_t pitch, int64_t rows,
               int64_t count) {
  if constexpr (kSize > 1) {
    if (count < kSize) return copy_rows<kSize / 2>(from, step, to, pitch, rows, count);
  }
  for (; rows > 0; --rows, from += step, to += pitch) {
    std::memcpy(to, from, kSize);
    if constexpr (kSize == 64) {
      for (int64_t i = kSize; i + kSize < count; i += kSize) {
        std::memcpy(to + i, from + i, kSize);
        asm volatile("");  // else it becomes a call
      }
    }
    if (count > kSize) std::memcpy(to + count - kSize, from + count - kSize, kSize);
  }
}

}  // namespace

Group best_group() {
  static const bool kHas = has_dot();
  return kHas ? kDotGroup : Group::kInt16;
}

int64_t strip_of(Group group) {
  return round_up((group == Group::kInt16 ? kMostVectors<false> : kMostVectors<true>)*kLanes,
                  kPanel);
}

void multiply_groups(const IntegerProduct& product, Group group) {
  if constexpr (TARE_HAS_DOT) {
    if (group != Group::kInt16)
      return multiply_columns<TARE_HAS_DOT, kMostVectors<TARE_HAS_DOT>>(product, 0);
  }
  multiply_columns<false, kMostVectors<false>>(product, 0);
}
#undef TARE_HAS_DOT

void copy_bytes(const std::byte* from, Strides strides, std::byte* to, int64_t pitch, int64_t rows,
                int64_t count) {
  if (count > 0 && (strides.column == 1 || count == 1))
    return copy_rows<64>(from, strides.row, to, pitch, rows, count);
  for (int64_t i = 0; i < count; ++i)
    copy_rows<1>(from + i * strides.column, strides.row, to + i, pitch, rows, 1);
}

void flip_signs(std::byte* bytes, int64_t count) {
  const IntVector signs = hn::Set(d, static_cast<int32_t>(0x80808080));
  auto* const groups = reinterpret_cast<int32_t*>(bytes);
  for (int64_t i = 0; 4 * i < count; i += kLanes)
    hn::StoreU(hn::Xor(hn::LoadU(d, groups + i), signs), d, groups + i);
}

// A negative byte gets ones in the byte above it.
void split_groups(const std::byte* from, bool is_signed, int64_t count, std::byte* even,
                  std::byte* odd) {
  const IntVector lows = hn::Set(d, 0x00FF00FF);
  const IntVector signs = hn::Set(d, is_signed ? 0x00800080 : 0);
  for (int64_t at = 0; at < count; at += 4 * kLanes) {
    const IntVector groups = hn::LoadU(d, reinterpret_cast<const int32_t*>(from + at));
    TARE_EACH(half, 2) {
      const IntVector bytes = hn::And(half == 0 ? groups : hn::ShiftRight<8>(groups), lows);
      const IntVector tops = hn::And(bytes, signs);
      const IntVector highs = hn::ShiftLeft<9>(tops) - hn::ShiftLeft<1>(tops);
      hn::StoreU(hn::Or(bytes, highs), d,
                 reinterpret_cast<int32_t*>((half == 0 ? even : odd) + at));
    }
  }
}

}  // namespace tare::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tare::cpu {
namespace {

std::atomic<bool> dots_allowed = true;

}  // namespace

void allow_dot_products(bool allowed) { dots_allowed = allowed; }

HWY_EXPORT(best_group);
Group native_group() { return dots_allowed ? HWY_DYNAMIC_DISPATCH(best_group)() : Group::kInt16; }

HWY_EXPORT(strip_of);
int64_t integer_strip_columns() { return HWY_DYNAMIC_DISPATCH(strip_of)(native_group()); }

HWY_EXPORT(multiply_groups);
void multiply_integers(const IntegerProduct& product) {
  HWY_DYNAMIC_DISPATCH(multiply_groups)(product, native_group());
}

HWY_EXPORT(copy_bytes);
void copy_bytes(const std::byte* from, Strides strides, std::byte* to, int64_t pitch, int64_t rows,
                int64_t count) {
  HWY_DYNAMIC_DISPATCH(copy_bytes)(from, strides, to, pitch, rows, count);
}

HWY_EXPORT(flip_signs);
void flip_signs(std::byte* bytes, int64_t count) { HWY_DYNAMIC_DISPATCH(flip_signs)(bytes, count); }

HWY_EXPORT(split_groups);
void split_groups(const std::byte* from, bool is_signed, int64_t count, std::byte* even,
                  std::byte* odd) {
  HWY_DYNAMIC_DISPATCH(split_groups)(from, is_signed, count, even, odd);
}

}  // namespace tare::cpu
#endif
