// Layers that ONNX Runtime's optimisers have fused, taken apart again. The passes fuse them anew.
#include <array>

#include "graph/ops/normalize.h"
#include "import/operators/families.h"

namespace tare::lower {
namespace {

Expr plus(const Expr& x, const Expr& bias) { return bias ? x + bias : x; }
Expr tanh_gelu(const Expr& x) { return call("Gelu", {x}, {{"approximate", "tanh"}}); }

// The operator that `activation` names, with its attributes in their usual order.
Expr then_activation(const Layer& layer, const Expr& x, const std::vector<float>& parameters) {
  const std::string type = layer.text("activation");
  if (type.empty()) return x;
  layer.choice("activation", {"Relu", "Sigmoid", "Tanh", "LeakyRelu", "Clip", "HardSigmoid",
                              "HardSwish", "Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu",
                              "ScaledTanh", "ParametricSoftplus"});
  const std::array<const char*, 2> names = {type == "Clip" ? "min" : "alpha", type == "Clip" ? "max"
                                                                              : type == "Selu"
                                                                                  ? "gamma"
                                                                                  : "beta"};
  Attributes attributes;
  for (size_t i = 0; i < std::min(parameters.size(), names.size()); ++i)
    attributes[names[i]] = parameters[i];
  return call(type, {x}, attributes);
}

Outputs fused_conv(const Layer& layer) {
  const Expr y =
      plus(lower_as("Conv", layer, {layer[0], layer[1], layer.optional(2)}), layer.optional(3));
  return then_activation(layer, y,
                         layer.has("activation_params") ? layer.attribute("activation_params").reals
                                                        : std::vector<float>());
}

Outputs channels_last_conv(const Layer& layer) {
  return move_axis(
      lower_as("Conv", layer,
               {move_axis(layer[0], -1, 1), move_axis(layer[1], -1, 1), layer.optional(2)}),
      1, -1);
}

Outputs fused_gemm(const Layer& layer) {
  std::vector<float> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (layer.has(name)) parameters.push_back(layer.real(name, 0));
  }
  return then_activation(layer, lower_as("Gemm", layer, layer.inputs), parameters);
}

Outputs fused_matmul(const Layer& layer) {
  const auto side = [&](int input, const std::string& letter) {
    Expr x = layer[input];
    if (layer.flag("transBatch" + letter)) x = move_axis(x, 0, -2);
    return layer.flag("trans" + letter) && x.rank() > 1 ? transpose_last(x) : x;
  };
  return matmul(side(0, "A"), side(1, "B")) * layer.real("alpha", 1);
}

Outputs bias_gelu(const Layer& layer) {
  return apply(Fn::kGelu, plus(layer[0], layer.optional(1)));
}
Outputs fast_gelu(const Layer& layer) { return tanh_gelu(plus(layer[0], layer.optional(1))); }
Outputs gemm_fast_gelu(const Layer& layer) {
  return tanh_gelu(plus(matmul(layer[0], layer[1]), layer.optional(2)));
}
Outputs quick_gelu(const Layer& layer) {
  return layer[0] * sigmoid(layer[0] * layer.real("alpha", 1.702F));
}
Outputs bias_add(const Layer& layer) { return layer[0] + layer[1] + layer[2]; }

// What has since become a part of ONNX.
Outputs adopted(const Layer& layer) {
  return lower_as(layer.type.substr(layer.type.rfind('.') + 1), layer, layer.inputs);
}

Outputs bias_split_gelu(const Layer& layer) {
  const Expr x = layer[0] + layer[1];
  const Dim half = floor_div(x[-1], 2);
  return slice(x, -1, 0, half) * apply(Fn::kGelu, slice(x, -1, half, half));
}

Expr last_axis_norm(const Layer& layer, const Expr& x, const Expr& gain, const Expr& shift,
                    bool centred) {
  const Expr y = emit<ops::Normalize>({{x.axis(-1)}, layer.real("epsilon", 1e-12F), centred}, {x});
  return cast(plus(y * gain, shift), x.type());
}

Outputs simplified_norm(const Layer& layer) {
  return lower_as("RMSNormalization", layer, layer.inputs);
}

template <bool kCentred>
Outputs skip_norm(const Layer& layer) {
  const Expr sum = plus(layer[0], layer.optional(kCentred ? 4 : 3)) + layer[1];
  return {last_axis_norm(layer, sum, layer[2], kCentred ? layer.optional(3) : Expr(), kCentred),
          {},
          {},
          sum};
}

// The second output is the number of tokens in each row that are not padding.
Outputs embed_norm(const Layer& layer) {
  const Expr& ids = layer[0];
  const auto rows = [](const Expr& table, const Expr& at) {
    return gather(table, at, 0, Indices::kChecked);
  };
  Expr sum = rows(layer[2], ids) +
             rows(layer[3], layer.optional(8) ? layer[8] : layer.composer.iota(ids[1]));
  if (layer.optional(1)) sum = sum + rows(layer[4], layer[1]);
  const Expr lengths =
      layer.optional(7)
          ? squeeze(reduce(Reduction::kSum, cast(equal(layer[7], 1), DataType::kInt32), {1}), {1})
          : filled(layer.composer, 0, DataType::kInt32, {ids[0]});
  return {last_axis_norm(layer, sum, layer[5], layer[6], true), lengths, sum};
}

Expr grouped_norm(const Layer& layer, const Expr& given) {
  const bool last = layer.flag("channels_last", true);
  Expr y =
      call("GroupNormalization", {last ? move_axis(given, -1, 1) : given, layer[1], layer[2]},
           {{"num_groups", layer.positive("groups")}, {"epsilon", layer.real("epsilon", 1e-5F)}});
  if (layer.flag("activation")) y = y * sigmoid(y);
  return last ? move_axis(y, 1, -1) : y;
}

Outputs plain_group_norm(const Layer& layer) { return grouped_norm(layer, layer[0]); }

Outputs skip_group_norm(const Layer& layer) {
  if (!layer.flag("channels_last", true)) fail(ErrorCode::kUnsupported, "it needs channels_last");
  const Expr skip = layer[3].rank() == 2 ? unsqueeze(unsqueeze(layer[3], 1), 1) : layer[3];
  const Expr sum = plus(layer[0], layer.optional(4)) + skip;
  return {grouped_norm(layer, sum), sum};
}

}  // namespace

Family microsoft_fusion_family() {
  constexpr std::string_view kGroups = "activation channels_last epsilon groups";
  return {
      "ONNX Runtime's fusions",
      {
          {"SimplifiedLayerNormalization", 2, "axis epsilon stash_type", simplified_norm},
          {"com.microsoft.BiasAdd", 3, "", bias_add},
          {"com.microsoft.BiasGelu", 2, "", bias_gelu},
          {"com.microsoft.BiasSplitGelu", 2, "", bias_split_gelu},
          {"com.microsoft.EmbedLayerNormalization", 9, "epsilon mask_index_type", embed_norm},
          {"com.microsoft.FastGelu", 2, "", fast_gelu},
          {"com.microsoft.FusedConv", 4,
           "activation activation_params auto_pad dilations group kernel_shape pads strides",
           fused_conv},
          {"com.microsoft.FusedGemm", 3,
           "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
           fused_gemm},
          {"com.microsoft.FusedMatMul", 2, "alpha transA transB transBatchA transBatchB",
           fused_matmul},
          {"com.microsoft.Gelu", 1, "", bias_gelu},
          {"com.microsoft.GemmFastGelu", 3, "", gemm_fast_gelu},
          {"com.microsoft.GridSample", 2, "align_corners mode padding_mode", adopted},
          {"com.microsoft.GroupNorm", 3, kGroups, plain_group_norm},
          {"com.microsoft.NhwcConv", 3, "auto_pad dilations group kernel_shape pads strides",
           channels_last_conv},
          {"com.microsoft.QuickGelu", 1, "alpha", quick_gelu},
          {"com.microsoft.SkipGroupNorm", 5, kGroups, skip_group_norm},
          {"com.microsoft.SkipLayerNormalization", 5, "epsilon", skip_norm<true>},
          {"com.microsoft.SkipSimplifiedLayerNormalization", 4, "epsilon", skip_norm<false>},
          {"com.microsoft.Trilu", 2, "upper", adopted},
          {"com.microsoft.TransposeMatMul", 2, "alpha transA transB", fused_matmul},
      }};
}

}  // namespace tare::lower
