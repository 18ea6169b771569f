// Quantised layers. Where scales are constants, activations get a Quantise or a Dequantise and
// weights keep their integers, so that the passes can make the layers between compute on bytes.
#include "import/operators/quantization.h"

#include <algorithm>
#include <cmath>

#include "graph/dequantised.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "graph/ops/quantise.h"
#include "io/tensors/tensor_proto.h"

namespace tare::lower {
namespace {

Expr as_real(const Expr& x) { return cast(x, DataType::kFloat32); }
Expr as_int32(const Expr& x) { return cast(x, DataType::kInt32); }

bool is_zero(const Expr& x) {
  if (!x) return true;
  if (!x.is_constant()) return false;
  const std::vector<float> values = reals_in(x);
  return std::all_of(values.begin(), values.end(), [](float value) { return value == 0; });
}

bool is_byte(DataType type) { return type == DataType::kInt8 || type == DataType::kUint8; }

// A scale or zero point, for the whole tensor or for each position of an axis.
Expr for_axis(const Expr& values, const Expr& x, int64_t axis) {
  if (!values || values.count() == 1) return values ? reshape(values, {}) : values;
  return values.rank() > 1 ? values : along(values, x.axis(axis), x.rank());
}

// The same, or one for each block of positions.
Expr for_elements(const Expr& values, const Expr& x, const Scaling& scaling) {
  if (!values || values.count() == 1 || scaling.block == 0)
    return for_axis(values, x, scaling.axis);
  const int axis = x.axis(scaling.axis);
  if (values.rank() != x.rank() || values[axis] != ceil_div(x[axis], scaling.block)) {
    fail("{} scales do not suit {} in blocks of {}", text(values.shape()), text(x.shape()),
         scaling.block);
  }
  return gather(values, x.composer().iota(x[axis]) / scaling.block, axis);
}

// The scaling of an activation, if a Quantise can state it.
std::optional<ops::Scale> one_scale(const Expr& x, const Scaling& scaling, DataType type) {
  const auto is_number = [](const Expr& part) { return part.is_constant() && part.count() == 1; };
  if (x.is_constant() || !is_number(scaling.scale) || (scaling.zero && !is_number(scaling.zero)))
    return {};
  const float step = reals_in(scaling.scale)[0];
  if (!std::isnormal(step) || !std::isnormal(1 / step) || step < 0) return {};
  if (!is_byte(type) && (type != DataType::kFloat8 || !is_zero(scaling.zero))) return {};
  return ops::Scale{type, step, scaling.zero ? static_cast<int>(reals_in(scaling.zero)[0]) : 0};
}

// Weights that keep their integers; nothing for a bias, or where anything is not constant.
Expr dequantised_weights(const Expr& x, const Scaling& scaling, DataType type) {
  const auto& [scale, zero, axis, block] = scaling;
  if (!x.is_constant() || !scale.is_constant() || (zero && !zero.is_constant()) || x.rank() < 2 ||
      x.count() == 0 || size_of(x.type()) != 1 || (zero && zero.count() != scale.count()) ||
      (is_float(x.type()) && !is_zero(zero)))
    return {};
  const bool is_blocked = block > 0 && scale.count() != 1;
  if (scale.rank() > x.rank() || (is_blocked && scale.rank() != x.rank())) return {};
  const auto shaped = [&](const Expr& part) {
    if (!part) return ConstantPtr();
    return constant_of(is_blocked ? part : with_rank(for_axis(part, x, scaling.axis), x.rank()));
  };
  QuantisedWeights weights{constant_of(x), shaped(scale), shaped(zero)};
  weights.blocks = blocks_of(weights.integers->dims(), weights.steps->dims());
  if (is_blocked) weights.blocks[x.axis(axis)] = block;
  Composer& composer = x.composer();
  return composer.constant(dequantised(weights, type), std::string(composer.graph[x.id()].name));
}

Scaling stated_scaling(const Layer& layer) {
  const Scaling scaling{layer[1], layer.optional(2), layer.integer("axis", 1),
                        layer.integer("block_size", 0)};
  if (scaling.block < 0) fail("'block_size' cannot be {}", scaling.block);
  return scaling;
}

DataType asked_type(const Layer& layer, DataType fallback) {
  const int64_t code = layer.integer("output_dtype", 0);
  return code == 0 ? fallback : from_onnx_type(code);
}

Outputs quantize_layer(const Layer& layer) {
  const DataType type = asked_type(layer, layer.optional(2) ? layer[2].type() : DataType::kUint8);
  if (is_float(type) && !layer.flag("saturate", true)) {
    fail(ErrorCode::kUnsupported, "float8 always saturates, so 'saturate' cannot be 0");
  }
  return quantise(layer[0], stated_scaling(layer), type);
}

Outputs dequantize_layer(const Layer& layer) {
  return dequantise(layer[0], stated_scaling(layer), asked_type(layer, layer[1].type()));
}

Outputs dynamic_quantize(const Layer& layer) { return quantise_dynamically(layer[0]); }

// The right side of a product, which is always int8, and its zero point as int32.
std::pair<Expr, Expr> signed_weights(const Expr& weights, const Expr& zero) {
  if (!is_byte(weights.type())) fail("it takes int8 or uint8, not {}", name_of(weights.type()));
  if (weights.type() == DataType::kInt8) return {weights, is_zero(zero) ? Expr() : as_int32(zero)};
  const Expr less = (zero ? as_int32(zero) : weights.composer().number(0, DataType::kInt32)) - 128;
  return {cast(as_int32(weights) - 128, DataType::kInt8), is_zero(less) ? Expr() : less};
}

// The sum of (x - x_zero) * (w - w_zero), from the sums of x * w, of w, and of x.
Expr centred_sums(Expr sums, const Expr& x_zero, const Expr& w_zero, const Dim& depth,
                  const std::function<Expr()>& sum_w, const std::function<Expr()>& sum_x) {
  if (!is_zero(x_zero)) sums = sums - sum_w() * as_int32(x_zero);
  if (!w_zero) return sums;
  return sums - (is_zero(x_zero) ? sum_x() : sum_x() - as_int32(x_zero) * depth) * w_zero;
}

// The inputs are numbered: x, its zero point, the weights, and theirs.
Expr integer_conv(const Layer& layer, int x_zero_input, int w_input, int w_zero_input) {
  Expr x = layer[0];
  if (!is_byte(x.type())) fail("it takes int8 or uint8, not {}", name_of(x.type()));
  const Expr x_zero = layer.optional(x_zero_input) ? reshape(layer[x_zero_input], {}) : Expr();
  const std::pair<Expr, Expr> weights =
      signed_weights(layer[w_input], layer.optional(w_zero_input));
  const Expr& w = weights.first;
  Layer plain = layer;
  plain.inputs = {x, w};
  ops::ConvAttributes conv = conv_attributes(plain);
  if (x_zero && x_zero.is_constant()) {
    conv.fill = dim_in(x_zero).constant();
  } else if (x_zero) {  // which the data decides, so the padding is written out
    Shape plane = x.shape();
    plane[0] = plane[1] = 1;
    Expr inside = filled(layer.composer, 1, DataType::kUint8, plane);
    for (int i = 0; i < std::ssize(conv.axes); ++i) {
      ops::Sliding& axis = conv.axes[i];
      const Dim before = max(axis.pad_begin, Dim(0));
      const Dim after = max(axis.pad_end, Dim(0));
      for (Expr* padded : {&x, &inside}) *padded = pad(*padded, 2 + i, before, after);
      axis.pad_begin = axis.pad_begin - before;
      axis.pad_end = axis.pad_end - after;
    }
    if (x.shape() != layer[0].shape())
      x = quantise_steps(as_real(x) + (1 - as_real(inside)) * as_real(x_zero), x.type());
  }
  const Expr sums = emit<ops::Conv>(conv, {x, w});
  const auto sum_w = [&] {
    return along(reshape(reduce(Reduction::kSum, as_int32(w), axis_range(1, w.rank())), {w[0]}), 1,
                 w.rank());
  };
  const auto sum_x = [&] {
    Shape shape = w.shape();
    if (conv.groups == 1) shape[0] = 1;
    return emit<ops::Conv>(conv, {x, filled(layer.composer, 1, DataType::kInt8, shape)});
  };
  return centred_sums(sums, x_zero, for_axis(weights.second, sums, 1),
                      element_count(part(w.shape(), 1, w.rank())), sum_w, sum_x);
}

Outputs conv_integer(const Layer& layer) { return integer_conv(layer, 2, 1, 3); }

Outputs matmul_integer(const Layer& layer) {
  return integer_matmul(layer[0], layer.optional(2), layer[1], layer.optional(3));
}

// Whether all that a QLinear layer has beside its first input is constant, with one scale for that.
bool has_fixed_scales(const Layer& layer) {
  const auto is_fixed = [](const Expr& x) { return !x || x.is_constant(); };
  return layer[1].count() == 1 &&
         std::all_of(layer.inputs.begin() + 1, layer.inputs.end(), is_fixed);
}

Expr requantised(const Layer& layer, const Expr& sums, const Expr& scale) {
  const Expr steps = apply(Fn::kRound, as_real(sums) * (scale / as_real(layer[6])));
  return quantise_steps(steps + as_real(layer[7]), layer[7].type());
}

Outputs qlinear_conv(const Layer& layer) {
  const int rank = layer[0].rank();
  const Expr scale = as_real(layer[1]) * as_real(for_axis(layer[4], layer[0], 1));
  const Expr bias = layer.optional(8) ? along(layer[8], 1, rank) : Expr();
  if (!has_fixed_scales(layer)) {
    const Expr sums = integer_conv(layer, 2, 3, 5);
    return requantised(layer, bias ? sums + bias : sums, scale);
  }
  Layer conv = layer;
  conv.inputs = {dequantise(layer[0], {layer[1], layer[2]}),
                 dequantise(layer[3], {layer[4], layer[5], 0})};
  const Expr y = emit<ops::Conv>(conv_attributes(conv), conv.inputs);
  return quantise(bias ? y + as_real(bias) * scale : y, {layer[6], layer[7]}, layer[7].type());
}

Outputs qlinear_matmul(const Layer& layer) {
  if (has_fixed_scales(layer) || is_float(layer[0].type())) {
    const Expr y = matmul(dequantise(layer[0], {layer[1], layer[2], -2}),
                          dequantise(layer[3], {layer[4], layer[5], -1}));
    return quantise(y, {layer[6], layer[7]}, layer[7].type());
  }
  const Expr sums = integer_matmul(layer[0], layer[2], layer[3], layer[5]);
  return requantised(layer, sums,
                     as_real(for_axis(layer[1], sums, -2)) * as_real(for_axis(layer[4], sums, -1)));
}

}  // namespace

ConstantPtr constant_of(const Expr& x) {
  if (!x || !x.is_constant()) return nullptr;
  const ValueId id = x.id();
  return x.composer().graph[id].constant;
}

Expr quantise(const Expr& x, const Scaling& scaling, DataType type) {
  if (type == DataType::kBool || size_of(type) > (is_float(type) ? 1 : 2)) {
    fail(ErrorCode::kUnsupported, "it cannot quantise to {}", name_of(type));
  }
  if (const std::optional<ops::Scale> scale = one_scale(x, scaling, type)) {
    return emit<ops::Quantise>(*scale, {is_float(x.type()) ? x : as_real(x)});
  }
  Expr steps = as_real(x) / as_real(for_elements(scaling.scale, x, scaling));
  if (!is_zero(scaling.zero)) {
    steps = (is_float(type) ? steps : apply(Fn::kRound, steps)) +
            as_real(for_elements(scaling.zero, x, scaling));
  }
  return quantise_steps(steps, type);
}

Expr dequantise(const Expr& x, const Scaling& scaling, DataType type) {
  if (const std::optional<ops::Scale> scale = one_scale(x, scaling, x.type())) {
    const ValueId id = emit<ops::Dequantise>(*scale, {x}).id();
    x.composer().graph[id].type = type;
    return x.composer().value(id);
  }
  if (Expr weights = dequantised_weights(x, scaling, type)) return weights;
  const Expr centred = is_zero(scaling.zero)
                           ? as_real(x)
                           : as_real(x) - as_real(for_elements(scaling.zero, x, scaling));
  return cast(centred * for_elements(scaling.scale, x, scaling), type);
}

Exprs quantise_dynamically(const Expr& x) {
  const auto extreme = [&](Reduction kind) {
    return reshape(reduce(kind, x, axis_range(0, x.rank())), {});
  };
  const Expr low = min(extreme(Reduction::kMin), 0);
  const Expr range = max(extreme(Reduction::kMax), 0) - low;
  const Expr scale = select(equal(range, 0), 1, range / 255);
  scale.id();  // computed once, not for each element
  const Expr zero = quantise_steps(-low / scale, DataType::kUint8);
  zero.id();
  return {quantise(x, {scale, zero}, DataType::kUint8), scale, zero};
}

Expr integer_matmul(const Expr& a, const Expr& a_zero, const Expr& b, const Expr& b_zero) {
  if (a.rank() == 0 || b.rank() == 0) fail("a matrix product cannot take a scalar");
  if (!is_byte(a.type())) fail("it takes int8 or uint8, not {}", name_of(a.type()));
  if (a.rank() == 1 || b.rank() == 1) {
    const bool row = a.rank() == 1;
    const Expr product =
        integer_matmul(row ? unsqueeze(a, 0) : a, a_zero, row ? b : unsqueeze(b, 1), b_zero);
    return squeeze(product, {product.axis(row && b.rank() > 1 ? -2 : -1)});
  }
  const std::pair<Expr, Expr> weights = signed_weights(b, b_zero);
  const int rank = std::max(a.rank(), b.rank());
  const auto times = [&](const Expr& right) {
    return emit<ops::MatMul>({}, {with_rank(a, rank), with_rank(right, rank)});
  };
  return centred_sums(
      times(weights.first), for_axis(a_zero, a, -2), for_axis(weights.second, b, -1), b[-2],
      [&] { return reduce(Reduction::kSum, as_int32(weights.first), {b.axis(-2)}); },
      [&] {
        return times(filled(a.composer(), 1, DataType::kInt8, {b[-2], 1}));
      });
}

Family quantization_family() {
  constexpr std::string_view kConv = "auto_pad dilations group kernel_shape pads strides";
  constexpr std::string_view kTypes = "integers of 4, 8 and 16 bits, and float8 (E4M3)";
  Family family = {
      "Quantisation",
      {
          {"ConvInteger", 4, kConv, conv_integer},
          {"DequantizeLinear", 3, "axis block_size output_dtype", dequantize_layer, kTypes},
          {"DynamicQuantizeLinear", 1, "", dynamic_quantize},
          {"MatMulInteger", 4, "", matmul_integer},
          {"QLinearConv", 9, kConv, qlinear_conv},
          {"QLinearMatMul", 8, "", qlinear_matmul},
          {"QuantizeLinear", 3, "axis block_size output_dtype precision saturate", quantize_layer,
           kTypes},
          {"com.microsoft.DequantizeLinear", 3, "axis", dequantize_layer},
          {"com.microsoft.QuantizeLinear", 3, "axis", quantize_layer},
      }};
  for (const Operator& row : microsoft_quantization()) family.operators.push_back(row);
  return family;
}

}  // namespace tare::lower
