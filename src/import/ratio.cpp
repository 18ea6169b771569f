#include "import/ratio.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace tare::lower {
namespace {

// Finds the symbol that `x` depends on. False if there are several.
bool find_only_symbol(const Dim& x, std::optional<Dim>& symbol) {
  const Dim::Parts parts = x.parts();
  if (parts.kind == Dim::Kind::kConstant) return true;
  if (parts.kind != Dim::Kind::kSymbol) {
    return find_only_symbol(parts.a, symbol) && find_only_symbol(parts.b, symbol);
  }
  if (!symbol) symbol = x;
  return x == *symbol;
}

// A Dim's own bounds cannot see that the padding 2 * ceil(h / 2) - h is 0 or 1, and such doubt
// multiplies an expression's size at every layer. With one symbol, all its values can be tried.
std::pair<int64_t, int64_t> bounds_of(const Dim& x) {
  constexpr int64_t kMaxTrials = 1 << 14;
  std::optional<Dim> symbol;
  if (x.lowest() >= 0 || x.highest() <= 0 || !find_only_symbol(x, symbol) || !symbol ||
      symbol->highest() - symbol->lowest() > kMaxTrials) {
    return {x.lowest(), x.highest()};
  }
  Dims values(symbol->parts().value + 1);
  std::pair bounds = {x.highest(), x.lowest()};
  for (values.back() = symbol->lowest(); values.back() <= symbol->highest(); ++values.back()) {
    const int64_t value = x.at(values);
    bounds = {std::min(bounds.first, value), std::max(bounds.second, value)};
  }
  return bounds;
}

Dim least(const Dim& a, const Dim& b) {
  const auto [low, high] = bounds_of(a - b);
  if (high <= 0) return a;
  return low >= 0 ? b : min(a, b);
}

Dim greatest(const Dim& a, const Dim& b) {
  const auto [low, high] = bounds_of(a - b);
  if (low >= 0) return a;
  return high <= 0 ? b : max(a, b);
}

Dim magnitude(const Dim& x) { return greatest(x, -x); }
Dim is_nonzero(const Dim& x) { return min(magnitude(x), Dim(1)); }

// Both arguments are numerators over `under`.
std::optional<Ratio> fold_aligned(Fn fn, const Dim& a, const Dim& b, const Dim& under) {
  switch (fn) {
    case Fn::kAdd: return Ratio::of(a + b, under);
    case Fn::kSub: return Ratio::of(a - b, under);
    case Fn::kMin: return Ratio::of(least(a, b), under);
    case Fn::kMax: return Ratio::of(greatest(a, b), under);
    case Fn::kEqual: return Ratio{1 - is_nonzero(a - b)};
    case Fn::kLess: return Ratio{is_less(a, b)};
    case Fn::kLessEqual: return Ratio{1 - is_less(b, a)};
    case Fn::kFmod:
    case Fn::kMod:
      if (b.lowest() <= 0 || (fn == Fn::kFmod && a.lowest() < 0)) return std::nullopt;
      return Ratio::of(a % b, under);
    default: return std::nullopt;
  }
}

std::optional<Ratio> fold_cast(DataType type, const Ratio& a) {
  if (is_float(type)) return a;
  if (type == DataType::kBool) return Ratio{is_nonzero(a.over)};
  if (size_of(type) <= 2 || (traits_of(type).lowest == 0 && a.over.lowest() < 0))
    return std::nullopt;  // it may wrap
  return Ratio{a.truncated()};
}

}  // namespace

Ratio Ratio::of(const Dim& over, const Dim& under) {
  if (under == 1) return {over};
  if (under.highest() < 0) return of(-over, -under);
  if (!under.is_constant()) {
    const int64_t top = over.at_max();
    const int64_t bottom = under.at_max();
    if (bottom > 0 && over * bottom == under * top) return of(top, bottom);
  }
  const int64_t common = std::max<int64_t>(std::gcd(over.divisor(), under.divisor()), 1);
  return {floor_div(over, common), floor_div(under, common)};
}

// By continued fractions.
std::optional<Ratio> Ratio::near(float value) {
  constexpr double kLimit = 1 << 30;
  double rest = std::abs(value);
  double over = 1;
  double under = 0;
  double last_over = 0;
  double last_under = 1;
  do {
    const double whole = std::floor(rest);
    last_over = std::exchange(over, whole * over + last_over);
    last_under = std::exchange(under, whole * under + last_under);
    if (!(over < kLimit && under < kLimit)) return std::nullopt;
    rest = 1 / (rest - whole);
  } while (static_cast<float>(over / under) != std::abs(value));
  return Ratio{static_cast<int64_t>(std::copysign(over, value)), static_cast<int64_t>(under)};
}

float Ratio::real() const {
  return static_cast<float>(static_cast<double>(over.constant()) /
                            static_cast<double>(under.constant()));
}

Dim Ratio::truncated() const {
  if (under == 1) return over;
  return floor_div(positive_part(over), under) - floor_div(positive_part(-over), under);
}

Dim positive_part(const Dim& x) { return greatest(x, 0); }

Dim is_less(const Dim& a, const Dim& b) {
  if (a.highest() < b.lowest()) return 1;
  if (a.lowest() >= b.highest()) return 0;
  return least(positive_part(b - a), 1);
}

std::optional<Ratio> fold(Fn fn, DataType type, const Ratio& a, const Ratio& b, const Ratio& c) {
  const bool logic = type == DataType::kBool;
  switch (fn) {
    case Fn::kCast: return fold_cast(type, a);
    case Fn::kNeg: return Ratio{-a.over, a.under};
    case Fn::kAbs: return Ratio{magnitude(a.over), a.under};
    case Fn::kFloor: return Ratio{a.floor()};
    case Fn::kCeil: return Ratio{ceil_div(a.over, a.under)};
    case Fn::kNot: return Ratio{1 - is_nonzero(a.over)};
    case Fn::kAnd: return logic ? std::optional(Ratio{min(a.over, b.over)}) : std::nullopt;
    case Fn::kOr: return logic ? std::optional(Ratio{max(a.over, b.over)}) : std::nullopt;
    case Fn::kXor: return logic ? std::optional(Ratio{magnitude(a.over - b.over)}) : std::nullopt;
    case Fn::kMul: return Ratio::of(a.over * b.over, a.under * b.under);
    case Fn::kPow:
      if (b.over != 2 || b.under != 1) return std::nullopt;
      return fold(Fn::kMul, type, a, a, {});
    case Fn::kDiv: {
      if (b.over.lowest() <= 0 && b.over.highest() >= 0 && b.over.at_max() <= 0)
        return std::nullopt;
      return fold_cast(type, Ratio::of(a.over * b.under, a.under * b.over));
    }
    case Fn::kSelect:
      if (a.is_constant()) return a.over == 0 ? c : b;
      return Ratio::of(a.over * b.over * c.under + (1 - a.over) * c.over * b.under,
                       b.under * c.under);
    default: return fold_aligned(fn, a.over * b.under, b.over * a.under, a.under * b.under);
  }
}

}  // namespace tare::lower
