// An elementwise expression: what an elementwise layer computes, and what any other layer does to
// each of its results before storing it (bias, residual, activation).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/dim.h"

namespace tare {

// Engines store these numbers: add at the end.
enum class Fn : uint8_t {
  // No arguments.
  kResult,    // the layer's own result for this element
  kOperand,   // operand number `index`, broadcast to the output's shape
  kConstant,  // `real` or `integer`, by the term's type; `integer` holds the bits of a float64
  kDim,       // `integer`, which may depend on the shapes
  kIndex,     // this element's position along axis `index`, plus `integer`
  // One argument.
  kCast,  // to the term's type: floats truncate to integers, integers wrap, non-zero is true
  kNeg,
  kAbs,
  kSign,
  kFloor,
  kCeil,
  kRound,  // halves go to even
  kSqrt,
  kExp,
  kLog,
  kErf,
  kSigmoid,
  kSoftplus,
  kGelu,  // x * (1 + erf(x / sqrt(2))) / 2
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kIsNan,
  kIsInf,
  kNot,
  kBitNot,
  // Two.
  kAdd,
  kSub,
  kMul,
  kDiv,   // integers truncate; a zero divisor gives 0, as for the next two
  kMod,   // takes the divisor's sign
  kFmod,  // takes the dividend's sign
  kPow,
  kMin,
  kMax,
  kLeaky,  // a < 0 ? a * b : a
  kEqual,
  kLess,
  kLessEqual,
  kAnd,
  kOr,
  kXor,  // bit by bit, which on bool is logic
  kShiftLeft,
  kShiftRight,
  // Three.
  kSelect,  // a ? b : c
  // One.
  kQuantise,  // a float to the nearest of the term's integer type: halves go to even, and NaN to 0
};
constexpr int kFnCount = static_cast<int>(Fn::kQuantise) + 1;

int arity(Fn fn);
std::string_view name_of(Fn fn);

// One operation. It is computed in wide(type). Only kCast rounds or wraps to the narrow type;
// storing the last term into a tensor is such a cast. Arguments are earlier terms of one wide type,
// but for kSelect's condition.
struct Term {
  Fn fn = Fn::kResult;
  DataType type = DataType::kFloat32;
  int a = -1;
  int b = -1;
  int c = -1;
  int index = 0;
  float real = 0;
  Dim integer = {};

  double number() const;  // of a kConstant of a float type

  friend bool operator==(const Term&, const Term&) = default;
};

// Terms in order of evaluation; the last is the value. With no terms, the result is left as it is.
struct Formula {
  static constexpr int kMaxTerms = 64;
  static constexpr int kMaxOperands = 8;

  std::vector<Term> terms;

  bool empty() const { return terms.empty(); }
  int last() const { return static_cast<int>(terms.size()) - 1; }

  // Each of these appends a term and returns its number.
  int result(DataType type = DataType::kFloat32);
  int operand(int index, DataType type = DataType::kFloat32);
  int real(float value);
  int real64(double value);
  int integer(const Dim& value);
  int position(int axis, const Dim& offset = 0);
  int cast(int a, DataType type);
  int quantise(int a, DataType type);               // to a float type, a cast
  int apply(Fn fn, int a, int b = -1, int c = -1);  // the type follows from the arguments

  // Fails unless every term is well formed for this many operands and axes.
  void validate(int operands, int rank) const;
  std::string text() const;  // "max(y + x0, 0)"

  friend bool operator==(const Formula&, const Formula&) = default;
};

// The meaning of every function with arguments but kCast, kSelect and kQuantise. Tests give 0 or 1.
float compute(Fn fn, float a, float b);
double compute(Fn fn, double a, double b);
int64_t compute(Fn fn, int64_t a, int64_t b);
// The meaning of kCast. NaN becomes 0, and floats beyond int64 saturate before they wrap.
int64_t cast_to_integer(double value, DataType type);
int64_t cast_to_integer(int64_t value, DataType type);
// The meaning of kQuantise, for types of up to 16 bits.
int64_t quantised_to(DataType type, float value);

}  // namespace tare
