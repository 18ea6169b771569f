// Elementwise arithmetic, comparison and logic.
#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/ops/bit_cast.h"
#include "import/operators/families.h"
#include "io/tensors/tensor_proto.h"

namespace tare::lower {
namespace {

template <Fn kFn>
Outputs unary(const Layer& layer) {
  return apply(kFn, layer[0]);
}

// Before opset 7 the second input may line up with the first from `axis` on, and not at the end.
Expr second(const Layer& layer) {
  if (!layer.has("axis") || !layer.flag("broadcast") || layer[1].count() == 1) return layer[1];
  const int after = layer[0].rank() - layer[0].axis(layer.integer("axis")) - layer[1].rank();
  if (after < 0)
    fail("{} does not fit into {} at that axis", text(layer[1].shape()), text(layer[0].shape()));
  return reshape(layer[1], layer[1].shape() + Shape(after, 1));
}

template <Fn kFn>
Outputs binary(const Layer& layer) {
  return apply(kFn, layer[0], second(layer));
}

template <Fn kFn>
Outputs swapped(const Layer& layer) {
  return apply(kFn, second(layer), layer[0]);
}

template <Fn kFn>
Outputs variadic(const Layer& layer) {
  Expr result = layer[0];
  for (int i = 1; i < std::ssize(layer.inputs); ++i) result = apply(kFn, result, layer[i]);
  return result;
}

Outputs mean(const Layer& layer) { return variadic<Fn::kAdd>(layer)[0] / std::ssize(layer.inputs); }
Outputs reciprocal(const Layer& layer) { return 1 / layer[0]; }
Outputs where(const Layer& layer) { return select(layer[0], layer[1], layer[2]); }

Expr converted(const Layer& layer, DataType type) {
  const Expr& x = layer[0];
  if (type != DataType::kFloat8 || layer.flag("saturate", true)) return cast(x, type);
  constexpr double kLastRounded = 464;  // to the largest float8
  const Expr real = cast(x, DataType::kFloat32);
  return cast(select(abs(real) > kLastRounded, double{NAN}, real), type);
}

Outputs cast_to(const Layer& layer) {
  const bool by_name = layer.has("to") && !layer.attribute("to").texts.empty();  // until opset 6
  return converted(
      layer, by_name ? parse_data_type(layer.text("to")) : from_onnx_type(layer.integer("to")));
}

Outputs cast_like(const Layer& layer) { return converted(layer, layer[1].type()); }

Outputs bit_cast(const Layer& layer) {
  const DataType from = layer[0].type();
  const DataType to = from_onnx_type(layer.integer("to"));
  if (traits_of(from).bits != traits_of(to).bits)
    fail("{} and {} differ in size", name_of(from), name_of(to));
  if (from == to || (!is_float(from) && !is_float(to))) return cast(layer[0], to);
  return emit<ops::BitCast>({from, to}, {layer[0]});
}

Outputs power(const Layer& layer) {
  const Expr& x = layer[0];
  const Expr exponent = second(layer);
  if (is_float(x.type()) || !is_float(exponent.type()))
    return cast(apply(Fn::kPow, x, exponent), x.type());
  const Expr exact = apply(Fn::kPow, x, cast(exponent, DataType::kInt64));
  // A whole root must not be truncated from just below itself.
  const Expr real = apply(Fn::kPow, cast(x, DataType::kFloat64), exponent) * (1 + 0x1p-50);
  return cast(select(equal(exponent, floor(exponent)), exact, cast(real, DataType::kInt64)),
              x.type());
}

// An integer 0 is refused if it is a constant, and otherwise fails the run. Arithmetic on extents
// must stay symbolic, and is left alone.
Expr divisor(const Layer& layer) {
  Expr x = second(layer);
  if (is_float(layer[0].type()) || is_float(x.type()) || x.is_symbolic()) return x;
  if (x.is_constant()) {
    const Array all = array_in(x).converted(DataType::kInt64);
    if (std::ranges::count(all.as<int64_t>(), 0) > 0) fail("it divides an integer by zero");
    return x;
  }
  x.id();
  // A failed run names the step, and this name gives the cause.
  std::string& name = layer.composer.layer;
  const std::string own = std::exchange(name, name + " (check for division by zero)");
  const Expr zeros = checked_positions(equal(x, 0), 1);
  name = own;
  return x + cast(zeros, x.type());
}

Outputs divide(const Layer& layer) { return layer[0] / divisor(layer); }

Outputs modulo(const Layer& layer) {
  return apply(layer.flag("fmod") ? Fn::kFmod : Fn::kMod, layer[0], divisor(layer));
}

Outputs bit_shift(const Layer& layer) {
  const bool left = layer.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return apply(left ? Fn::kShiftLeft : Fn::kShiftRight, layer[0], layer[1]);
}

Outputs is_inf(const Layer& layer) {
  Expr found = apply(Fn::kIsInf, layer[0]);
  if (!layer.flag("detect_negative", true)) found = found & (layer[0] > 0);
  if (!layer.flag("detect_positive", true)) found = found & (layer[0] < 0);
  return found;
}

}  // namespace

Family arithmetic_family() {
  constexpr std::string_view kOld = "axis broadcast";
  return {"Arithmetic and logic",
          {
              {"Abs", 1, "", unary<Fn::kAbs>},
              {"Acos", 1, "", unary<Fn::kAcos>},
              {"Acosh", 1, "", unary<Fn::kAcosh>},
              {"Add", 2, kOld, binary<Fn::kAdd>},
              {"And", 2, kOld, binary<Fn::kAnd>},
              {"Asin", 1, "", unary<Fn::kAsin>},
              {"Asinh", 1, "", unary<Fn::kAsinh>},
              {"Atan", 1, "", unary<Fn::kAtan>},
              {"Atanh", 1, "", unary<Fn::kAtanh>},
              {"BitCast", 1, "to", bit_cast, "not between two floats, or to or from float8"},
              {"BitShift", 2, "direction", bit_shift},
              {"BitwiseAnd", 2, "", binary<Fn::kAnd>},
              {"BitwiseNot", 1, "", unary<Fn::kBitNot>},
              {"BitwiseOr", 2, "", binary<Fn::kOr>},
              {"BitwiseXor", 2, "", binary<Fn::kXor>},
              {"Cast", 1, "to saturate round_mode", cast_to},
              {"CastLike", 2, "saturate round_mode", cast_like},
              {"Ceil", 1, "", unary<Fn::kCeil>},
              {"Cos", 1, "", unary<Fn::kCos>},
              {"Cosh", 1, "", unary<Fn::kCosh>},
              {"Div", 2, kOld, divide},
              {"Equal", 2, kOld, binary<Fn::kEqual>},
              {"Erf", 1, "", unary<Fn::kErf>},
              {"Exp", 1, "", unary<Fn::kExp>},
              {"Floor", 1, "", unary<Fn::kFloor>},
              {"Greater", 2, kOld, swapped<Fn::kLess>},
              {"GreaterOrEqual", 2, "", swapped<Fn::kLessEqual>},
              {"IsInf", 1, "detect_negative detect_positive", is_inf},
              {"IsNaN", 1, "", unary<Fn::kIsNan>},
              {"Less", 2, kOld, binary<Fn::kLess>},
              {"LessOrEqual", 2, "", binary<Fn::kLessEqual>},
              {"Log", 1, "", unary<Fn::kLog>},
              {"Max", kAnyCount, "", variadic<Fn::kMax>},
              {"Mean", kAnyCount, "", mean},
              {"Min", kAnyCount, "", variadic<Fn::kMin>},
              {"Mod", 2, "fmod", modulo},
              {"Mul", 2, kOld, binary<Fn::kMul>},
              {"Neg", 1, "", unary<Fn::kNeg>},
              {"Not", 1, "", unary<Fn::kNot>},
              {"Or", 2, kOld, binary<Fn::kOr>},
              {"Pow", 2, kOld, power},
              {"Reciprocal", 1, "", reciprocal},
              {"Round", 1, "", unary<Fn::kRound>},
              {"Sign", 1, "", unary<Fn::kSign>},
              {"Sin", 1, "", unary<Fn::kSin>},
              {"Sinh", 1, "", unary<Fn::kSinh>},
              {"Sqrt", 1, "", unary<Fn::kSqrt>},
              {"Sub", 2, kOld, binary<Fn::kSub>},
              {"Sum", kAnyCount, "", variadic<Fn::kAdd>},
              {"Tan", 1, "", unary<Fn::kTan>},
              {"Where", 3, "", where},
              {"Xor", 2, kOld, binary<Fn::kXor>},
          }};
}

}  // namespace tare::lower
