#include "import/unsigned.h"

namespace tare::lower {
namespace {

Expr top_flipped(const Expr& bits) { return apply(Fn::kXor, bits, int64_t{INT64_MIN}); }
Expr halved(const Expr& bits) { return apply(Fn::kShiftRight, bits, 1) & int64_t{INT64_MAX}; }

Expr unsigned_quotient(const Expr& a, const Expr& b) {
  // Half of the dividend is positive, and twice its quotient is at most 1 short.
  const Expr most = select(b < 0, 0, halved(a) / b * 2);
  return most + cast(top_flipped(b) <= top_flipped(a - most * b), DataType::kInt64);
}

}  // namespace

Expr apply_unsigned(Fn fn, const Expr& a, const Expr& b) {
  switch (fn) {
    case Fn::kLess: return select(equal(a, b), 0, apply_unsigned(Fn::kLessEqual, a, b));
    case Fn::kLessEqual: return apply(Fn::kXor, a <= b, apply(Fn::kXor, a, b) < 0);
    case Fn::kMin: return select(apply_unsigned(Fn::kLessEqual, a, b), a, b);
    case Fn::kMax: return select(apply_unsigned(Fn::kLessEqual, a, b), b, a);
    case Fn::kShiftRight: return select(equal(b, 0), a, apply(fn, halved(a), b - 1));
    case Fn::kDiv: return unsigned_quotient(a, b + a * 0);  // either may be a bare number
    case Fn::kMod:
    case Fn::kFmod: return a - apply_unsigned(Fn::kDiv, a, b) * b;
    default: return {};
  }
}

Expr real_of_unsigned(const Expr& bits) {
  const Expr high = apply(Fn::kShiftRight, bits, 32) & int64_t{UINT32_MAX};
  return cast(high, DataType::kFloat64) * 0x1p32 +
         cast(bits & int64_t{UINT32_MAX}, DataType::kFloat64);
}

Expr unsigned_of_real(const Expr& real) {
  return cast(select(real >= 0x1p63, real - 0x1p64, real), DataType::kInt64);
}

Expr in_signed_order(const Expr& x) {
  return x.type() == DataType::kUint64 ? top_flipped(cast(x, DataType::kInt64)) : x;
}

Expr from_signed_order(const Expr& x, DataType type) {
  return type == DataType::kUint64 ? cast(top_flipped(x), type) : x;
}

}  // namespace tare::lower
