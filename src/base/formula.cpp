#include "base/formula.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/failure.h"

namespace tare {
namespace {

// In Fn's order.
constexpr std::array<std::string_view, kFnCount> kNames = {
    "result", "operand", "constant",   "dim",         "index",  "cast",       "neg",
    "abs",    "sign",    "floor",      "ceil",        "round",  "sqrt",       "exp",
    "log",    "erf",     "sigmoid",    "softplus",    "gelu",   "sin",        "cos",
    "tan",    "asin",    "acos",       "atan",        "sinh",   "cosh",       "tanh",
    "asinh",  "acosh",   "atanh",      "is_nan",      "is_inf", "not",        "bit_not",
    "add",    "sub",     "mul",        "div",         "mod",    "fmod",       "pow",
    "min",    "max",     "leaky",      "equal",       "less",   "less_equal", "and",
    "or",     "xor",     "shift_left", "shift_right", "select", "quantise"};
static_assert(kNames.back() == "quantise");

bool is_test(Fn fn) {
  return fn == Fn::kIsNan || fn == Fn::kIsInf || fn == Fn::kNot || fn == Fn::kEqual ||
         fn == Fn::kLess || fn == Fn::kLessEqual;
}

bool floats_only(Fn fn) { return fn >= Fn::kSqrt && fn <= Fn::kAtanh; }
bool integers_only(Fn fn) { return fn == Fn::kBitNot || (fn >= Fn::kAnd && fn <= Fn::kShiftRight); }

int append(Formula& formula, Term term) {
  formula.terms.push_back(std::move(term));
  return formula.last();
}

// Whether the types of a term with arguments fit theirs.
bool well_typed(const Formula& formula, const Term& term) {
  const auto kind = [&](int argument) { return wide(formula.terms[argument].type); };
  if (term.fn == Fn::kCast) return true;
  if (term.fn == Fn::kQuantise) {
    return kind(term.a) == DataType::kFloat32 && !is_float(term.type) &&
           term.type != DataType::kBool && size_of(term.type) <= 2;
  }
  if (term.fn == Fn::kSelect)
    return kind(term.b) == kind(term.c) && kind(term.b) == wide(term.type);
  if (arity(term.fn) == 2 && kind(term.a) != kind(term.b)) return false;
  if (is_float(kind(term.a)) ? integers_only(term.fn) : floats_only(term.fn)) return false;
  return wide(term.type) == (is_test(term.fn) ? DataType::kInt64 : kind(term.a));
}

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 != 0 ? base : 1) : 0;
  uint64_t result = 1;
  for (auto factor = static_cast<uint64_t>(base); exponent != 0; exponent /= 2, factor *= factor) {
    if (exponent % 2 != 0) result *= factor;
  }
  return static_cast<int64_t>(result);
}

template <class T>
T compute_real(Fn fn, T a, T b) {
  switch (fn) {
    case Fn::kNeg: return -a;
    case Fn::kAbs: return std::abs(a);
    case Fn::kSign: return a > 0 ? 1 : (a < 0 ? -1 : a);
    case Fn::kFloor: return std::floor(a);
    case Fn::kCeil: return std::ceil(a);
    case Fn::kRound: return std::nearbyint(a);
    case Fn::kSqrt: return std::sqrt(a);
    case Fn::kExp: return std::exp(a);
    case Fn::kLog: return std::log(a);
    case Fn::kErf: return std::erf(a);
    case Fn::kSigmoid: return 1 / (1 + std::exp(-a));
    case Fn::kSoftplus: return std::max(a, T{0}) + std::log1p(std::exp(-std::abs(a)));
    case Fn::kGelu: return a * std::erfc(-a / std::numbers::sqrt2_v<T>) / 2;
    case Fn::kSin: return std::sin(a);
    case Fn::kCos: return std::cos(a);
    case Fn::kTan: return std::tan(a);
    case Fn::kAsin: return std::asin(a);
    case Fn::kAcos: return std::acos(a);
    case Fn::kAtan: return std::atan(a);
    case Fn::kSinh: return std::sinh(a);
    case Fn::kCosh: return std::cosh(a);
    case Fn::kTanh: return std::tanh(a);
    case Fn::kAsinh: return std::asinh(a);
    case Fn::kAcosh: return std::acosh(a);
    case Fn::kAtanh: return std::atanh(a);
    case Fn::kIsNan: return std::isnan(a) ? 1 : 0;
    case Fn::kIsInf: return std::isinf(a) ? 1 : 0;
    case Fn::kNot: return a == 0 ? 1 : 0;
    case Fn::kAdd: return a + b;
    case Fn::kSub: return a - b;
    case Fn::kMul: return a * b;
    case Fn::kDiv: return a / b;
    case Fn::kMod: {
      const T rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Fn::kFmod: return std::fmod(a, b);
    case Fn::kPow: return std::pow(a, b);
    // A NaN is passed on, so that an activation cannot hide an overflow.
    case Fn::kMin: return a < b || std::isnan(a) ? a : b;
    case Fn::kMax: return a > b || std::isnan(a) ? a : b;
    case Fn::kLeaky: return a < 0 ? a * b : a;
    case Fn::kEqual: return a == b ? 1 : 0;
    case Fn::kLess: return a < b ? 1 : 0;
    case Fn::kLessEqual: return a <= b ? 1 : 0;
    default: return a;
  }
}

}  // namespace

double Term::number() const {
  return type == DataType::kFloat64 ? std::bit_cast<double>(integer.at_max()) : real;
}

int arity(Fn fn) {
  if (fn < Fn::kCast) return 0;
  if (fn < Fn::kAdd || fn == Fn::kQuantise) return 1;
  return fn < Fn::kSelect ? 2 : 3;
}

std::string_view name_of(Fn fn) { return kNames.at(static_cast<size_t>(fn)); }

int Formula::result(DataType type) { return append(*this, {.fn = Fn::kResult, .type = type}); }
int Formula::operand(int index, DataType type) {
  return append(*this, {.fn = Fn::kOperand, .type = type, .index = index});
}
int Formula::real(float value) { return append(*this, {.fn = Fn::kConstant, .real = value}); }
int Formula::real64(double value) {
  return append(
      *this,
      {.fn = Fn::kConstant, .type = DataType::kFloat64, .integer = std::bit_cast<int64_t>(value)});
}
int Formula::integer(const Dim& value) {
  const Fn fn = value.is_constant() ? Fn::kConstant : Fn::kDim;
  return append(*this, {.fn = fn, .type = DataType::kInt64, .integer = value});
}
int Formula::position(int axis, const Dim& offset) {
  return append(*this,
                {.fn = Fn::kIndex, .type = DataType::kInt64, .index = axis, .integer = offset});
}
int Formula::cast(int a, DataType type) {
  return append(*this, {.fn = Fn::kCast, .type = type, .a = a});
}
int Formula::quantise(int a, DataType type) {
  return append(*this, {.fn = is_float(type) ? Fn::kCast : Fn::kQuantise, .type = type, .a = a});
}
int Formula::apply(Fn fn, int a, int b, int c) {
  const DataType type = is_test(fn) ? DataType::kBool : terms.at(fn == Fn::kSelect ? b : a).type;
  return append(*this, {.fn = fn, .type = type, .a = a, .b = b, .c = c});
}

void Formula::validate(int operands, int rank) const {
  if (terms.size() > kMaxTerms || operands > kMaxOperands) {
    fail("a formula has {} terms and {} operands; the limits are {} and {}", terms.size(), operands,
         kMaxTerms, kMaxOperands);
  }
  for (int i = 0; i <= last(); ++i) {
    const Term& term = terms[i];
    if (static_cast<int>(term.fn) >= kFnCount || static_cast<int>(term.type) >= kTypeCount) {
      fail("term {} of a formula has an unknown function or type", i);
    }
    const std::array arguments = {term.a, term.b, term.c};
    const int count = arity(term.fn);
    if (std::any_of(arguments.begin(), arguments.begin() + count,
                    [&](int argument) { return argument < 0 || argument >= i; })) {
      fail("term {} of a formula uses a term that is not before it", i);
    }
    if (term.fn == Fn::kOperand || term.fn == Fn::kIndex) {
      const int limit = term.fn == Fn::kOperand ? operands : rank;
      if (term.index < 0 || term.index >= limit) {
        fail("a formula uses {} {} of {}", name_of(term.fn), term.index, limit);
      }
    }
    if ((term.fn == Fn::kDim || term.fn == Fn::kIndex) && is_float(term.type)) {
      fail("a formula's {} must be an integer", name_of(term.fn));
    }
    if (count > 0 && !well_typed(*this, term)) {
      fail("{} cannot take {} and {}, and give {}", name_of(term.fn), name_of(terms[term.a].type),
           name_of(terms[arguments[count - 1]].type), name_of(term.type));
    }
  }
}

std::string Formula::text() const {
  constexpr size_t kLongest = 200;  // shared terms could otherwise double it at each step
  std::vector<std::string> texts;
  for (const Term& term : terms) {
    std::string one;
    if (term.fn == Fn::kResult) {
      one = "y";
    } else if (term.fn == Fn::kOperand) {
      one = fmt::format("x{}", term.index);
    } else if (term.fn == Fn::kIndex) {
      one = fmt::format("i{}{}", term.index, term.integer == 0 ? "" : "+" + term.integer.text());
    } else if (arity(term.fn) == 0) {
      one = is_float(term.type) ? fmt::format("{}", term.real) : term.integer.text();
      if (term.type == DataType::kFloat64) one = fmt::format("{}", term.number());
    } else if (term.fn >= Fn::kAdd && term.fn <= Fn::kDiv) {
      const char sign = "+-*/"[static_cast<int>(term.fn) - static_cast<int>(Fn::kAdd)];
      one = fmt::format("({} {} {})", texts[term.a], sign, texts[term.b]);
    } else {
      one = fmt::format("{}({}", term.fn == Fn::kCast ? name_of(term.type) : name_of(term.fn),
                        texts[term.a]);
      if (arity(term.fn) > 1) one += ", " + texts[term.b];
      if (arity(term.fn) > 2) one += ", " + texts[term.c];
      one += ")";
    }
    texts.push_back(one.size() > kLongest ? one.substr(0, kLongest) + "..." : one);
  }
  return empty() ? "y" : texts.back();
}

float compute(Fn fn, float a, float b) { return compute_real(fn, a, b); }
double compute(Fn fn, double a, double b) { return compute_real(fn, a, b); }

int64_t compute(Fn fn, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);  // unsigned arithmetic wraps
  const auto y = static_cast<uint64_t>(b);
  const auto wrapped = [](uint64_t value) { return static_cast<int64_t>(value); };
  switch (fn) {
    case Fn::kNeg: return wrapped(0 - x);
    case Fn::kAbs: return a < 0 ? wrapped(0 - x) : a;
    case Fn::kSign: return std::clamp<int64_t>(a, -1, 1);
    case Fn::kIsNan:
    case Fn::kIsInf: return 0;
    case Fn::kNot: return a == 0 ? 1 : 0;
    case Fn::kBitNot: return ~a;
    case Fn::kAdd: return wrapped(x + y);
    case Fn::kSub: return wrapped(x - y);
    case Fn::kMul: return wrapped(x * y);
    case Fn::kDiv: return b == 0 || b == -1 ? wrapped(x * y) : a / b;
    case Fn::kMod:
    case Fn::kFmod: {
      const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
      return fn == Fn::kMod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Fn::kPow: return power(a, b);
    case Fn::kMin: return std::min(a, b);
    case Fn::kMax: return std::max(a, b);
    case Fn::kLeaky: return a < 0 ? wrapped(x * y) : a;
    case Fn::kEqual: return a == b ? 1 : 0;
    case Fn::kLess: return a < b ? 1 : 0;
    case Fn::kLessEqual: return a <= b ? 1 : 0;
    case Fn::kAnd: return a & b;
    case Fn::kOr: return a | b;
    case Fn::kXor: return a ^ b;
    case Fn::kShiftLeft: return y < 64 ? wrapped(x << y) : 0;
    case Fn::kShiftRight: return a >> std::min<uint64_t>(y, 63);
    default: return a;
  }
}

int64_t cast_to_integer(double value, DataType type) {
  if (type == DataType::kBool) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  if (std::abs(value) >= 0x1p63) return cast_to_integer(value > 0 ? INT64_MAX : INT64_MIN, type);
  return cast_to_integer(static_cast<int64_t>(value), type);
}

int64_t quantised_to(DataType type, float value) {
  if (std::isnan(value)) return 0;
  const TypeTraits& traits = traits_of(type);
  return static_cast<int64_t>(
      std::clamp<double>(std::nearbyint(value), traits.lowest, traits.highest));
}

int64_t cast_to_integer(int64_t value, DataType type) {
  if (type == DataType::kBool) return value != 0 ? 1 : 0;
  const int spare = 64 - traits_of(type).bits;
  const uint64_t top = static_cast<uint64_t>(value) << spare;
  return traits_of(type).lowest < 0 ? static_cast<int64_t>(top) >> spare
                                    : static_cast<int64_t>(top >> spare);
}

}  // namespace tare
