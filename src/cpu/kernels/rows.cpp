#include "cpu/kernels/rows.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include "cpu/kernels/unroll.h"
#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tare::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;
using V = hn::Vec<decltype(d)>;

HWY_INLINE V all(float value) { return hn::Set(d, value); }
HWY_INLINE V nan_or(V x, V value) { return hn::IfThenElse(hn::IsNaN(x), x, value); }

// c0 + c1 x + c2 x^2 + ...
template <class... Rest>
HWY_INLINE V polynomial(V x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return all(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, all(first));
  }
}

// For x from 1 to infinity. AVX-512's division is no quicker than that of half a vector.
HWY_INLINE V reciprocal_of(V x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const V guess = hn::ApproximateReciprocal(x);
  return hn::MulAdd(hn::NegMulAdd(at_most(x, all(3e38F)), guess, all(1)), guess, guess);
#else
  return all(1) / x;
#endif
}

// 2^n e^r, where a polynomial that was fitted by least squares is within 1.1e-7 of the second.
// Results under 2e-38 are 0, since subnormal numbers take a hundred times as long.
HWY_INLINE V exp_of(V x) {
  constexpr float kRounder = 0x1.8p23F;  // leaves n in the lowest bits
  const V shifted = hn::MulAdd(x, all(std::numbers::log2e_v<float>), all(kRounder));
  const V n = shifted - all(kRounder);
  const V r = hn::MulAdd(n, all(2.12194440e-4F), hn::NegMulAdd(n, all(0.693359375F), x));
  const V power =
      polynomial(r, 1.0F, 0.99999952F, 0.49999139F, 0.16668117F, 0.0418989F, 0.00826148F);
  const V scaled =
      hn::BitCast(d, hn::BitCast(Ints(), power) + hn::ShiftLeft<23>(hn::BitCast(Ints(), shifted)));
  return hn::IfThenZeroElse(x < all(-86.9F),
                            hn::IfThenElse(x < all(88.722839F), scaled, x + all(INFINITY)));
}

// For x >= 0, within 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE V erfc_of(V x) {
  const V t = reciprocal_of(hn::MulAdd(x, all(0.3275911F), all(1)));
  const V factor =
      polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  return t * factor * exp_of(hn::Neg(x * x));
}

// Near 0, where 1 - erfc would lose digits, Taylor's series.
HWY_INLINE V erf_of(V x) {
  const V series =
      polynomial(x * x, 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216, -1.0F / 1320);
  const V near = x * series * all(2 * std::numbers::inv_sqrtpi_v<float>);
  const V far = hn::CopySign(all(1) - erfc_of(hn::Abs(x)), x);
  return hn::IfThenElse(hn::Abs(x) < all(0.5F), near, far);
}

HWY_INLINE V gelu_of(V x) {
  const V tail = erfc_of(hn::Abs(x) * all(std::numbers::sqrt2_v<float> / 2)) * all(0.5F);
  return x * hn::IfThenElse(x < all(0), tail, all(1) - tail);
}

HWY_INLINE V softplus_of(V x) {
  return nan_or(x, hn::Max(x, all(0)) + hn::Log1p(d, exp_of(hn::Neg(hn::Abs(x)))));
}

template <Fn kFn>
HWY_INLINE V apply(V a, V b) {
  switch (kFn) {
    case Fn::kNeg: return hn::Neg(a);
    case Fn::kAbs: return hn::Abs(a);
    case Fn::kFloor: return hn::Floor(a);
    case Fn::kRound: return hn::Round(a);
    case Fn::kSqrt: return hn::Sqrt(a);
    case Fn::kExp: return exp_of(a);
    case Fn::kErf: return erf_of(a);
    case Fn::kSigmoid: return reciprocal_of(all(1) + exp_of(hn::Neg(a)));
    case Fn::kSoftplus: return softplus_of(a);
    case Fn::kGelu: return gelu_of(a);
    case Fn::kTanh: return nan_or(a, hn::Tanh(d, a));
    case Fn::kAdd: return a + b;
    case Fn::kSub: return a - b;
    case Fn::kMul: return a * b;
    case Fn::kDiv: return a / b;
    case Fn::kMin: return nan_or(a, hn::IfThenElse(a < b, a, b));
    case Fn::kMax: return nan_or(a, hn::IfThenElse(b < a, a, b));
    default: return hn::IfThenElse(a < all(0), a * b, a);
  }
}

template <Fn kFn>
void apply_row(const float* a, const float* b, float* to, int64_t count) {
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; i += kLanes) {
    hn::StoreU(apply<kFn>(hn::LoadU(d, a + i), hn::LoadU(d, b + i)), d, to + i);
  }
}

// Whether `fn` was among them.
template <Fn... kFns>
bool apply_one_of(Fn fn, const float* a, const float* b, float* to, int64_t count) {
  return ((fn == kFns && (apply_row<kFns>(a, b, to, count), true)) || ...);
}

// The elements left after whole vectors, filled up with `rest`.
HWY_INLINE V load_tail(const float* from, int64_t count, float rest) {
  float lanes[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : rest;
  return hn::LoadU(d, lanes);
}

HWY_INLINE float total(V v) { return hn::GetLane(hn::SumOfLanes(d, v)); }

}  // namespace

void apply_floats(Fn fn, const float* a, const float* b, float* to, int64_t count) {
  if (apply_one_of<Fn::kAdd, Fn::kMul, Fn::kSub, Fn::kDiv, Fn::kMin, Fn::kMax, Fn::kLeaky, Fn::kNeg,
                   Fn::kAbs, Fn::kFloor, Fn::kRound, Fn::kSqrt, Fn::kExp, Fn::kErf, Fn::kSigmoid,
                   Fn::kSoftplus, Fn::kGelu, Fn::kTanh>(fn, a, b, to, count)) {
    return;
  }
  for (int64_t i = 0; i < count; ++i) to[i] = compute(fn, a[i], b[i]);
}

float sum_of(const float* row, int64_t count) {
  V sum = all(0);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) sum += hn::LoadU(d, row + i);
  float rest = 0;
  for (; i < count; ++i) rest += row[i];
  return total(sum) + rest;
}

float sum_of_squares(const float* row, int64_t count, float centre) {
  V sum = all(0);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const V x = hn::LoadU(d, row + i) - all(centre);
    sum = hn::MulAdd(x, x, sum);
  }
  float rest = 0;
  for (; i < count; ++i) rest += (row[i] - centre) * (row[i] - centre);
  return total(sum) + rest;
}

float largest_of(const float* row, int64_t count) {
  V most = all(-INFINITY);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) most = hn::Max(most, hn::LoadU(d, row + i));
  float largest = hn::GetLane(hn::MaxOfLanes(d, most));
  for (; i < count; ++i) largest = std::max(largest, row[i]);
  return largest;
}

float extreme_of(const float* row, int64_t count, float sign, float start) {
  V most[2] = {all(start), all(start)};
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    TARE_EACH(j, 2) {
      const V x = hn::LoadU(d, row + i + j * kLanes) * all(sign);
      most[j] = hn::IfThenElse(most[j] < x, x, most[j]);
    }
  }
  float largest = hn::GetLane(hn::MaxOfLanes(d, hn::Max(most[0], most[1])));
  for (; i < count; ++i) largest = std::max(largest, row[i] * sign);
  return largest;
}

void weigh_rows(const float* const* rows, const float* weights, int terms, int64_t count,
                float* to) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t lanes = std::min(kLanes, count - i);
    V sum = load_as_floats(rows[0] + i, lanes) * all(weights[0]);
    for (int k = 1; k < terms; ++k)
      sum = hn::MulAdd(load_as_floats(rows[k] + i, lanes), all(weights[k]), sum);
    store_as(sum, to + i, lanes);
  }
}

void add_rows(const float* from, int64_t pitch, int64_t rows, const float* weights, int64_t count,
              float* to) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t lanes = std::min(kLanes, count - i);
    V sums[4] = {all(0), all(0), all(0), all(0)};
    for (int64_t row = 0; row < rows; row += 4) {
      TARE_EACH(j, 4) {
        if (row + j >= rows) break;
        sums[j] = hn::MulAdd(load_as_floats(from + (row + j) * pitch + i, lanes),
                             all(weights != nullptr ? weights[row + j] : 1), sums[j]);
      }
    }
    store_as((sums[0] + sums[1]) + (sums[2] + sums[3]) + load_as_floats(to + i, lanes), to + i,
             lanes);
  }
}

void dot_rows(const float* from, int64_t pitch, int64_t rows, const float* other, int64_t count,
              float* to) {
  for (int64_t row = 0; row < rows; ++row, from += pitch) {
    V sum = all(0);
    for (int64_t i = 0; i < count; i += kLanes) {
      const int64_t lanes = std::min(kLanes, count - i);
      sum = hn::MulAdd(load_as_floats(from + i, lanes), load_as_floats(other + i, lanes), sum);
    }
    to[row] = total(sum);
  }
}

void shift_and_scale(float* row, int64_t count, float centre, float scale) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU((hn::LoadU(d, row + i) - all(centre)) * all(scale), d, row + i);
  }
  for (; i < count; ++i) row[i] = (row[i] - centre) * scale;
}

void add_scaled(const float* from, int64_t count, float scale, float* to) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::LoadU(d, from + i) * all(scale) + hn::LoadU(d, to + i), d, to + i);
  }
  for (; i < count; ++i) to[i] += from[i] * scale;
}

float exponentiate(float* row, int64_t count, float centre) {
  V sum = all(0);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const V x = exp_of(hn::LoadU(d, row + i) - all(centre));
    hn::StoreU(x, d, row + i);
    sum += x;
  }
  if (i == count) return total(sum);
  float lanes[kLanes];
  hn::StoreU(exp_of(load_tail(row + i, count - i, centre) - all(centre)), d, lanes);
  std::copy_n(lanes, count - i, row + i);
  return total(sum) + sum_of(row + i, count - i);
}

}  // namespace tare::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tare::cpu {

HWY_EXPORT(apply_floats);
void apply_floats(Fn fn, const float* a, const float* b, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply_floats)(fn, a, b, to, count);
}

HWY_EXPORT(sum_of);
float sum_of(const float* row, int64_t count) { return HWY_DYNAMIC_DISPATCH(sum_of)(row, count); }

HWY_EXPORT(sum_of_squares);
float sum_of_squares(const float* row, int64_t count, float centre) {
  return HWY_DYNAMIC_DISPATCH(sum_of_squares)(row, count, centre);
}

HWY_EXPORT(largest_of);
float largest_of(const float* row, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(largest_of)(row, count);
}

HWY_EXPORT(extreme_of);
float extreme_of(const float* row, int64_t count, float sign, float start) {
  return HWY_DYNAMIC_DISPATCH(extreme_of)(row, count, sign, start);
}

HWY_EXPORT(weigh_rows);
void weigh_rows(const float* const* rows, const float* weights, int terms, int64_t count,
                float* to) {
  HWY_DYNAMIC_DISPATCH(weigh_rows)(rows, weights, terms, count, to);
}

HWY_EXPORT(add_rows);
void add_rows(const float* from, int64_t pitch, int64_t rows, const float* weights, int64_t count,
              float* to) {
  HWY_DYNAMIC_DISPATCH(add_rows)(from, pitch, rows, weights, count, to);
}

HWY_EXPORT(dot_rows);
void dot_rows(const float* from, int64_t pitch, int64_t rows, const float* other, int64_t count,
              float* to) {
  HWY_DYNAMIC_DISPATCH(dot_rows)(from, pitch, rows, other, count, to);
}

HWY_EXPORT(shift_and_scale);
void shift_and_scale(float* row, int64_t count, float centre, float scale) {
  HWY_DYNAMIC_DISPATCH(shift_and_scale)(row, count, centre, scale);
}

HWY_EXPORT(add_scaled);
void add_scaled(const float* from, int64_t count, float scale, float* to) {
  HWY_DYNAMIC_DISPATCH(add_scaled)(from, count, scale, to);
}

HWY_EXPORT(exponentiate);
float exponentiate(float* row, int64_t count, float centre) {
  return HWY_DYNAMIC_DISPATCH(exponentiate)(row, count, centre);
}

}  // namespace tare::cpu
#endif
