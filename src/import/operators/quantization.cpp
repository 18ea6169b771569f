// Quantised layers. Their arithmetic is in float32, and their int8 weights stay int8.
#include <algorithm>

#include "import/operators/families.h"
#include "io/tensors/tensor_proto.h"

namespace tare::lower {
namespace {

Expr real(const Expr& x) { return cast(x, DataType::kFloat32); }

bool is_zero(const Expr& x) {
  if (!x) return true;
  if (!x.is_constant()) return false;
  const std::vector<float> values = reals_in(x);
  return std::all_of(values.begin(), values.end(), [](float value) { return value == 0; });
}

// A scale or zero point, for the whole tensor or for each position of an axis.
Expr per_axis(const Expr& values, const Expr& x, int axis) {
  if (!values || values.rank() > 1) return values;
  return values.count() == 1 ? reshape(values, {}) : along(values, x.axis(axis), x.rank());
}

// The same, or one for each block of positions.
Expr parameter(const Layer& layer, int input) {
  const Expr& x = layer[0];
  const Expr values = layer.optional(input);
  if (!values || values.count() == 1) return values ? reshape(values, {}) : values;
  const int axis = x.axis(layer.integer("axis", 1));
  if (layer.integer("block_size", 0) == 0) return per_axis(values, x, axis);
  return gather(values, layer.composer.iota(x[axis]) / layer.positive("block_size"), axis);
}

Expr centred(const Expr& x, const Expr& zero) { return is_zero(zero) ? real(x) : real(x) - zero; }

Expr saturated(const Expr& steps, const Expr& zero, DataType type) {
  if (size_of(type) != 1) fail(ErrorCode::kUnsupported, "it cannot quantise to {}", name_of(type));
  const Expr whole = apply(Fn::kRound, steps);
  const int low = type == DataType::kInt8 ? -128 : 0;
  return cast(clip(is_zero(zero) ? whole : whole + zero, low, low + 255), type);
}

DataType asked_type(const Layer& layer, DataType fallback) {
  const int64_t code = layer.integer("output_dtype", 0);
  return code == 0 ? fallback : from_onnx_type(code);
}

Outputs quantize(const Layer& layer) {
  const DataType type = asked_type(layer, layer.optional(2) ? layer[2].type() : DataType::kUint8);
  return saturated(real(layer[0]) / parameter(layer, 1), parameter(layer, 2), type);
}

Outputs dequantize(const Layer& layer) {
  const DataType type = asked_type(layer, layer[1].type());
  return cast(centred(layer[0], parameter(layer, 2)) * parameter(layer, 1), type);
}

Outputs dynamic_quantize(const Layer& layer) {
  const Expr& x = layer[0];
  const auto extreme = [&](Reduction kind) {
    return reshape(reduce(kind, x, axis_range(0, x.rank())), {});
  };
  const Expr low = min(extreme(Reduction::kMin), 0);
  const Expr range = max(extreme(Reduction::kMax), 0) - low;
  const Expr scale = select(equal(range, 0), 1, range) / 255;
  scale.id();  // computed once, not for each element
  const Expr zero = saturated(-low / scale, {}, DataType::kUint8);
  zero.id();
  return {saturated(x / scale, zero, DataType::kUint8), scale, zero};
}

// Weights less their zero point: in int8, if they are constant and that holds them.
Expr centred_weights(const Expr& weights, const Expr& zero) {
  const bool is_signed = weights.type() == DataType::kInt8;
  if (!weights.is_constant() || (zero && !zero.is_constant())) return centred(weights, zero);
  if (is_signed && is_zero(zero)) return weights;
  if (is_signed || !zero || !is_zero(real(zero) - 128)) return centred(weights, zero);
  return cast(centred(weights, zero), DataType::kInt8);
}

// The inputs are numbered: x, its zero point, the weights, and theirs.
Expr integer_conv(const Layer& layer, int x_zero, int w, int w_zero) {
  Layer conv = layer;
  conv.type = "Conv";
  conv.inputs = {centred(layer[0], layer.optional(x_zero)),
                 centred_weights(layer[w], per_axis(layer.optional(w_zero), layer[w], 0))};
  return lower_layer(conv).front();
}

Expr integer_matmul(const Layer& layer, int a_zero, int b, int b_zero) {
  return matmul(centred(layer[0], per_axis(layer.optional(a_zero), layer[0], -2)),
                centred_weights(layer[b], per_axis(layer.optional(b_zero), layer[b], -1)));
}

Outputs conv_integer(const Layer& layer) {
  return cast(apply(Fn::kRound, integer_conv(layer, 2, 1, 3)), DataType::kInt32);
}

Outputs matmul_integer(const Layer& layer) {
  return cast(integer_matmul(layer, 2, 1, 3), DataType::kInt32);
}

Outputs qlinear_conv(const Layer& layer) {
  Expr sums = integer_conv(layer, 2, 3, 5);
  if (layer.optional(8)) sums = sums + along(layer[8], 1, sums.rank());
  const Expr scale = real(layer[1]) * per_axis(layer[4], sums, 1) / layer[6];
  return saturated(sums * scale, layer[7], layer[7].type());
}

Outputs qlinear_matmul(const Layer& layer) {
  const Expr sums = integer_matmul(layer, 2, 3, 5);
  const Expr scale = real(per_axis(layer[1], sums, -2)) * per_axis(layer[4], sums, -1) / layer[6];
  return saturated(sums * scale, layer[7], layer[7].type());
}

}  // namespace

Family quantization_family() {
  constexpr std::string_view kConv = "auto_pad dilations group kernel_shape pads strides";
  constexpr std::string_view kSums = "sums are float32, so exact up to 2^24";
  return {"Quantisation",
          {
              {"ConvInteger", 4, kConv, conv_integer, kSums},
              {"DequantizeLinear", 3, "axis block_size output_dtype", dequantize,
               "from int8, uint8 or int32"},
              {"DynamicQuantizeLinear", 1, "", dynamic_quantize},
              {"MatMulInteger", 4, "", matmul_integer, kSums},
              {"QLinearConv", 9, kConv, qlinear_conv, kSums},
              {"QLinearMatMul", 8, "", qlinear_matmul, kSums},
              {"QuantizeLinear", 3, "axis block_size output_dtype precision saturate", quantize,
               "to int8 or uint8"},
          }};
}

}  // namespace tare::lower
