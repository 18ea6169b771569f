// The quantised operators that ONNX Runtime's tools write, in its domain com.microsoft.
#include <algorithm>

#include "graph/dequantised.h"
#include "import/operators/quantization.h"

namespace tare::lower {
namespace {

// The input at `first`, with its scale and zero point after it.
Expr real_input(const Layer& layer, int first) {
  return dequantise(layer[first], {layer[first + 1], layer.optional(first + 2)});
}

// With the scale and zero point at `first`, to the type of the input at `like`.
Expr quantised_output(const Layer& layer, const Expr& y, int first, int like = 0) {
  const Expr zero = layer.optional(first + 1);
  return quantise(y, {layer[first], zero}, zero ? zero.type() : layer[like].type());
}

// The standard layer `type` on these inputs, with those of the attributes that it knows.
Expr standard(const Layer& layer, const std::string& type, Exprs inputs, int opset = kOwnOpset) {
  Layer plain{layer.composer, type, opset, std::move(inputs), layer.attributes};
  for (const char* own : {"channels_last", "opset"}) plain.attributes.erase(own);
  return lower_layer(plain).front();
}

std::string standard_type(const Layer& layer) {
  return layer.type.substr(std::string_view("com.microsoft.QLinear").size());
}

Outputs qlinear_unary(const Layer& layer) {
  const bool turns = layer.flag("channels_last");
  const Expr x = real_input(layer, 0);
  const auto opset =
      static_cast<int>(std::clamp<int64_t>(layer.integer("opset", kOwnOpset), 1, kOwnOpset));
  const Expr y =
      standard(layer, standard_type(layer), {turns ? move_axis(x, x.axis(-1), 1) : x}, opset);
  return quantised_output(layer, turns ? move_axis(y, 1, y.axis(-1)) : y, 3);
}

Outputs qlinear_binary(const Layer& layer) {
  return quantised_output(
      layer, standard(layer, standard_type(layer), {real_input(layer, 0), real_input(layer, 3)}),
      6);
}

Outputs qlinear_where(const Layer& layer) {
  return quantised_output(layer, select(layer[0], real_input(layer, 1), real_input(layer, 4)), 7,
                          1);
}

Outputs qlinear_concat(const Layer& layer) {
  Exprs parts;
  for (int first = 2; first < std::ssize(layer.inputs); first += 3)
    parts.push_back(real_input(layer, first));
  return quantised_output(layer, standard(layer, "Concat", parts), 0, 2);
}

Outputs qgemm(const Layer& layer) {
  const Expr b = dequantise(layer[3], {layer[4], layer.optional(5), layer.flag("transB") ? 0 : 1});
  Expr y = standard(layer, "Gemm", {real_input(layer, 0), b});
  if (layer.optional(6)) {
    y = y +
        cast(layer[6], DataType::kFloat32) * (layer[1] * layer[4] * double{layer.real("alpha", 1)});
  }
  return layer.optional(7) ? quantised_output(layer, y, 7) : y;
}

Expr scaled_sums(const Expr& sums, const Expr& scale, const Expr& bias) {
  const Expr y = cast(cast(sums, DataType::kFloat32) * scale, scale.type());
  return bias ? y + bias : y;
}

Outputs matmul_integer_to_float(const Layer& layer) {
  return scaled_sums(integer_matmul(layer[0], layer.optional(4), layer[1], layer.optional(5)),
                     layer[2] * layer[3], layer.optional(6));
}

Outputs dynamic_quantize_matmul(const Layer& layer) {
  const Exprs a = quantise_dynamically(layer[0]);
  return scaled_sums(integer_matmul(a[0], a[2], layer[1], layer.optional(3)), a[1] * layer[2],
                     layer.optional(4));
}

// Rows of `extent` unsigned integers, which lie packed in as many rows of bytes.
Expr unpacked_rows(const Expr& bytes, const Shape& rows, int64_t bits, int64_t extent) {
  if (!bytes.is_constant() || bytes.type() != DataType::kUint8) {
    fail(ErrorCode::kUnsupported, "its weights and zero points must be constants of uint8");
  }
  const int64_t count = element_count(rows).constant();
  const int64_t width = count == 0 ? 0 : bytes.count().constant() / count;
  if (width * count != bytes.count() || width * 8 < extent * bits) {
    fail("{} bytes do not hold {} rows of {} values of {} bits", text(bytes.shape()), count, extent,
         bits);
  }
  Composer& composer = bytes.composer();
  const ConstantPtr integers =
      unpacked(constant_of(reshape(bytes, rows + Shape{width})), static_cast<int>(bits), extent);
  return composer.constant(integers, std::string(composer.graph[bytes.id()].name));
}

// Without zero points, the middle of the range is 0.
Expr packed_weights(const Expr& bytes, const Shape& rows, int64_t extent, int64_t bits,
                    int64_t block, const Expr& scales, const Expr& zeros) {
  if (bits != 2 && bits != 4 && bits != 8)
    fail(ErrorCode::kUnsupported, "'bits' is {}, not 2, 4 or 8", bits);
  const Expr integers = unpacked_rows(bytes, rows, bits, extent);
  const Shape blocks = rows + Shape{ceil_div(extent, block)};
  if (scales.count() != element_count(blocks))
    fail("it has {} scales for blocks of {}", scales.count(), text(blocks));
  Scaling scaling{reshape(scales, blocks), {}, -1, block};
  if (!zeros) {
    scaling.zero = filled(bytes.composer(), 1 << (bits - 1), DataType::kUint8, blocks);
  } else if (!is_float(zeros.type())) {
    scaling.zero = unpacked_rows(zeros, rows, bits, blocks.back().constant());
  } else {  // which only signed weights can have
    const int half = bits == 8 ? 128 : 8;
    scaling.zero = reshape(zeros, blocks) - half;
    return dequantise(cast(cast(integers, DataType::kInt32) - half,
                           bits == 8 ? DataType::kInt8 : DataType::kInt4),
                      scaling, scales.type());
  }
  return dequantise(integers, scaling, scales.type());
}

Outputs matmul_n_bits(const Layer& layer) {
  if (layer.optional(4))
    fail(ErrorCode::kUnsupported, "its input g_idx, which reorders blocks, is not supported");
  const Expr w =
      packed_weights(layer[1], {layer.positive("N")}, layer.positive("K"), layer.integer("bits", 4),
                     layer.positive("block_size"), layer[2], layer.optional(3));
  const Expr turned = transpose_last(w);
  layer.composer.name(turned, std::string(layer.composer.graph[w.id()].name));
  const Expr y = matmul(layer[0], turned);
  return layer.optional(5) ? y + layer[5] : y;
}

Outputs gather_block_quantized(const Layer& layer) {
  const Expr& data = layer[0];
  const int64_t block = layer.positive("block_size", 128);
  const int axis = data.axis(layer.integer("quantize_axis", 1));
  Expr table;
  if (data.type() == DataType::kUint8) {
    if (axis != data.rank() - 1)
      fail("bytes must be packed along their last axis, not axis {}", axis);
    const int64_t bits = layer.positive("bits", 4);
    table = packed_weights(data, part(data.shape(), 0, axis), data[axis].constant() * 8 / bits,
                           bits, block, layer[2], layer.optional(3));
  } else {
    table = dequantise(data, {layer[2], layer.optional(3), axis, block}, layer[2].type());
  }
  return call("Gather", {table, layer[1]}, {{"axis", layer.integer("gather_axis", 0)}});
}

}  // namespace

std::vector<Operator> microsoft_quantization() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul", 5, "", dynamic_quantize_matmul},
      {"com.microsoft.GatherBlockQuantized", 4, "bits block_size gather_axis quantize_axis",
       gather_block_quantized},
      {"com.microsoft.MatMulIntegerToFloat", 7, "", matmul_integer_to_float},
      {"com.microsoft.MatMulNBits", 6, "K N accuracy_level bits block_size", matmul_n_bits,
       "without g_idx"},
      {"com.microsoft.QGemm", 9, "alpha transA transB", qgemm},
      {"com.microsoft.QLinearAdd", 8, "", qlinear_binary},
      {"com.microsoft.QLinearAveragePool", 5,
       "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
       qlinear_unary},
      {"com.microsoft.QLinearConcat", kAnyCount, "axis", qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", 5, "channels_last", qlinear_unary},
      {"com.microsoft.QLinearLeakyRelu", 5, "alpha", qlinear_unary},
      {"com.microsoft.QLinearMul", 8, "", qlinear_binary},
      {"com.microsoft.QLinearSigmoid", 5, "", qlinear_unary},
      {"com.microsoft.QLinearSoftmax", 5, "axis opset", qlinear_unary},
      {"com.microsoft.QLinearWhere", 9, "", qlinear_where},
  };
}

}  // namespace tare::lower
