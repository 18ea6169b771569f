// What ONNX's quantised layers and ONNX Runtime's share.
#pragma once

#include "graph/ops/conv.h"
#include "import/operators/families.h"

namespace tare::lower {

// A scale, and a zero point that may be left out. Each is one number, or one for each position of
// the axis, or with `block` one for so many positions of it.
struct Scaling {
  Expr scale;
  Expr zero = {};
  int64_t axis = 1;
  int64_t block = 0;
};

Expr quantise(const Expr& x, const Scaling& scaling, DataType type);
Expr dequantise(const Expr& x, const Scaling& scaling, DataType type = DataType::kFloat32);
// As DynamicQuantizeLinear: the bytes, their scale and their zero point.
Exprs quantise_dynamically(const Expr& x);
// As MatMulInteger.
Expr integer_matmul(const Expr& a, const Expr& a_zero, const Expr& b, const Expr& b_zero);

// What a Conv layer states, for its first two inputs. It is in convolution.cpp.
ops::ConvAttributes conv_attributes(const Layer& layer);

// The recipe behind a constant; null for any other tensor, and for one that is left out.
ConstantPtr constant_of(const Expr& x);

// The rows of ONNX Runtime's own quantised operators.
std::vector<Operator> microsoft_quantization();

}  // namespace tare::lower
