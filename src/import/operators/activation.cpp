// Activations, softmax among them.
#include <cmath>
#include <numbers>

#include "import/operators/families.h"

namespace tare::lower {
namespace {

Outputs relu(const Layer& layer) { return max(layer[0], 0); }
Outputs logistic(const Layer& layer) { return sigmoid(layer[0]); }
Outputs hyperbolic(const Layer& layer) { return tanh(layer[0]); }
Outputs softplus(const Layer& layer) { return apply(Fn::kSoftplus, layer[0]); }
Outputs softsign(const Layer& layer) { return layer[0] / (abs(layer[0]) + 1); }
Outputs mish(const Layer& layer) { return layer[0] * tanh(apply(Fn::kSoftplus, layer[0])); }
Outputs hard_swish(const Layer& layer) { return layer[0] * clip(layer[0] * (1.0 / 6) + 0.5, 0, 1); }

// Before opset 7 there is one slope, or one for each channel.
Outputs prelu(const Layer& layer) {
  const Expr& x = layer[0];
  const bool by_channel = layer.opset < 7 && x.rank() > 1 && layer[1].count() == x[1];
  const Expr y = apply(Fn::kLeaky, x, by_channel ? along(layer[1], 1, x.rank()) : layer[1]);
  if (y.count().at_max() != x.count().at_max())
    fail("slopes of {} do not suit an input of {}", text(layer[1].shape()), text(x.shape()));
  return reshape(y, x.shape());
}

Outputs leaky_relu(const Layer& layer) {
  return apply(Fn::kLeaky, layer[0], layer.real("alpha", 0.01F));
}

Outputs swish(const Layer& layer) {
  const float alpha = layer.real("alpha", 1);
  return layer[0] * sigmoid(alpha == 1 ? layer[0] : layer[0] * alpha);
}

Outputs hard_sigmoid(const Layer& layer) {
  return clip(layer[0] * layer.real("alpha", 0.2F) + layer.real("beta", 0.5F), 0, 1);
}

Expr exponential(const Expr& x, float alpha) { return select(x < 0, (exp(x) - 1) * alpha, x); }
Outputs elu(const Layer& layer) { return exponential(layer[0], layer.real("alpha", 1)); }

Outputs selu(const Layer& layer) {
  return exponential(layer[0], layer.real("alpha", 1.6732632F)) * layer.real("gamma", 1.050701F);
}

Outputs celu(const Layer& layer) {
  const float alpha = layer.real("alpha", 1);
  return max(layer[0], 0) + min((exp(layer[0] / alpha) - 1) * alpha, 0);
}

Outputs thresholded_relu(const Layer& layer) {
  return select(layer[0] > layer.real("alpha", 1), layer[0], 0);
}

Outputs shrink(const Layer& layer) {
  const Expr x = is_float(layer[0].type()) ? layer[0] : widened(layer[0]);
  const float bias = layer.real("bias", 0);
  const float limit = layer.real("lambd", 0.5F);
  return cast(select(x < -limit, x + bias, select(x > limit, x - bias, 0)), layer[0].type());
}

Outputs gelu(const Layer& layer) {
  const Expr& x = layer[0];
  if (layer.choice("approximate", {"none", "tanh"}) == 0) return apply(Fn::kGelu, x);
  // (1 + tanh(z)) / 2 is sigmoid(2 z).
  return x * sigmoid(x * (x * x * 0.044715 + 1) * std::sqrt(8 / std::numbers::pi));
}

Outputs clip_layer(const Layer& layer) {
  const Expr low = layer.has("min") ? Expr(layer.real("min", 0)) : layer.optional(1);
  const Expr high = layer.has("max") ? Expr(layer.real("max", 0)) : layer.optional(2);
  Expr y = layer[0];
  if (low) y = max(y, low);
  if (high) y = min(y, high);
  return y;
}

// Before opset 13 these worked on all the axes from `axis` on, taken as one.
template <Expr (*kAlong)(const Expr&, int)>
Outputs over_axis(const Layer& layer) {
  const Expr& x = layer[0];
  const int axis = x.axis(layer.integer("axis", layer.opset < 13 && x.rank() > 1 ? 1 : -1));
  if (layer.opset >= 13 || element_count(part(x.shape(), axis + 1, x.rank())) == 1) {
    return kAlong(x, axis);
  }
  return reshape(kAlong(merge_axes(x, axis, x.rank()), axis), x.shape());
}

Expr plain_softmax(const Expr& x, int axis) { return softmax(x, axis); }
Expr log_softmax(const Expr& x, int axis) { return softmax(x, axis, true); }

Expr hardmax(const Expr& x, int axis) {
  return cast(equal(reduce(Reduction::kArgMax, x, {axis}), positions(x, axis)), x.type());
}

Outputs dropout(const Layer& layer) {
  const bool training = layer.optional(2) && dim_in(layer[2]) != 0;
  if (training && (!layer.optional(1) || reals_in(layer[1]) != std::vector{0.0F})) {
    fail(ErrorCode::kUnsupported, "it is in training mode; export the model for inference");
  }
  if (!layer.wants(1)) return layer[0];
  const DataType mask = layer.opset < 10 ? layer[0].type() : DataType::kBool;
  return {layer[0], filled(layer.composer, 1, mask, layer[0].shape())};
}

}  // namespace

Family activation_family() {
  return {"Activations",
          {
              {"Celu", 1, "alpha", celu},
              {"Clip", 3, "min max", clip_layer},
              {"Dropout", 3, "ratio seed is_test", dropout, "inference only"},
              {"Elu", 1, "alpha", elu},
              {"Gelu", 1, "approximate", gelu},
              {"HardSigmoid", 1, "alpha beta", hard_sigmoid},
              {"HardSwish", 1, "", hard_swish},
              {"Hardmax", 1, "axis", over_axis<hardmax>},
              {"LeakyRelu", 1, "alpha", leaky_relu},
              {"LogSoftmax", 1, "axis", over_axis<log_softmax>},
              {"Mish", 1, "", mish},
              {"PRelu", 2, "", prelu},
              {"Relu", 1, "", relu},
              {"Selu", 1, "alpha gamma", selu},
              {"Shrink", 1, "bias lambd", shrink},
              {"Sigmoid", 1, "", logistic},
              {"Softmax", 1, "axis", over_axis<plain_softmax>},
              {"Softplus", 1, "", softplus},
              {"Softsign", 1, "", softsign},
              {"Swish", 1, "alpha", swish},
              {"Tanh", 1, "", hyperbolic},
              {"ThresholdedRelu", 1, "alpha", thresholded_relu},
          }};
}

}  // namespace tare::lower
