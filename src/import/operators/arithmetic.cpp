// Elementwise arithmetic, comparison and logic.
#include "graph/ops/bit_cast.h"
#include "import/operators/families.h"
#include "io/tensors/tensor_proto.h"

namespace tare::lower {
namespace {

template <Fn kFn>
Outputs unary(const Layer& layer) {
  return apply(kFn, layer[0]);
}

template <Fn kFn>
Outputs binary(const Layer& layer) {
  return apply(kFn, layer[0], layer[1]);
}

template <Fn kFn>
Outputs swapped(const Layer& layer) {
  return apply(kFn, layer[1], layer[0]);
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
Outputs cast_to(const Layer& layer) { return cast(layer[0], from_onnx_type(layer.integer("to"))); }
Outputs cast_like(const Layer& layer) { return cast(layer[0], layer[1].type()); }

Outputs bit_cast(const Layer& layer) {
  const DataType from = layer[0].type();
  const DataType to = from_onnx_type(layer.integer("to"));
  if (traits_of(from).bits != traits_of(to).bits)
    fail("{} and {} differ in size", name_of(from), name_of(to));
  if (from == to || (!is_float(from) && !is_float(to))) return cast(layer[0], to);
  return emit<ops::BitCast>({from, to}, {layer[0]});
}

Outputs power(const Layer& layer) {
  return cast(apply(Fn::kPow, layer[0], layer[1]), layer[0].type());
}

Outputs modulo(const Layer& layer) {
  return apply(layer.flag("fmod") ? Fn::kFmod : Fn::kMod, layer[0], layer[1]);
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
  return {"Arithmetic and logic",
          {
              {"Abs", 1, "", unary<Fn::kAbs>},
              {"Acos", 1, "", unary<Fn::kAcos>},
              {"Acosh", 1, "", unary<Fn::kAcosh>},
              {"Add", 2, "", binary<Fn::kAdd>},
              {"And", 2, "", binary<Fn::kAnd>},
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
              {"Div", 2, "", binary<Fn::kDiv>},
              {"Equal", 2, "", binary<Fn::kEqual>},
              {"Erf", 1, "", unary<Fn::kErf>},
              {"Exp", 1, "", unary<Fn::kExp>},
              {"Floor", 1, "", unary<Fn::kFloor>},
              {"Greater", 2, "", swapped<Fn::kLess>},
              {"GreaterOrEqual", 2, "", swapped<Fn::kLessEqual>},
              {"IsInf", 1, "detect_negative detect_positive", is_inf},
              {"IsNaN", 1, "", unary<Fn::kIsNan>},
              {"Less", 2, "", binary<Fn::kLess>},
              {"LessOrEqual", 2, "", binary<Fn::kLessEqual>},
              {"Log", 1, "", unary<Fn::kLog>},
              {"Max", kAnyCount, "", variadic<Fn::kMax>},
              {"Mean", kAnyCount, "", mean},
              {"Min", kAnyCount, "", variadic<Fn::kMin>},
              {"Mod", 2, "fmod", modulo},
              {"Mul", 2, "", binary<Fn::kMul>},
              {"Neg", 1, "", unary<Fn::kNeg>},
              {"Not", 1, "", unary<Fn::kNot>},
              {"Or", 2, "", binary<Fn::kOr>},
              {"Pow", 2, "", power},
              {"Reciprocal", 1, "", reciprocal},
              {"Round", 1, "", unary<Fn::kRound>},
              {"Sign", 1, "", unary<Fn::kSign>},
              {"Sin", 1, "", unary<Fn::kSin>},
              {"Sinh", 1, "", unary<Fn::kSinh>},
              {"Sqrt", 1, "", unary<Fn::kSqrt>},
              {"Sub", 2, "", binary<Fn::kSub>},
              {"Sum", kAnyCount, "", variadic<Fn::kAdd>},
              {"Tan", 1, "", unary<Fn::kTan>},
              {"Where", 3, "", where},
              {"Xor", 2, "", binary<Fn::kXor>},
          }};
}

}  // namespace tare::lower
