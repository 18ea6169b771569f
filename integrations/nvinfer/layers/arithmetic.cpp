// Layers that work on each element, or along axes.
#include <array>

#include "nvinfer/layers/layers.h"

namespace nvinfer1::detail::layers {
namespace {

// NumPy's broadcasting would put an implicit batch out of line, and TensorRT refuses it too.
const Tensors& of_one_rank(const Site& site) {
  for (const Tensor& input : site.inputs) {
    if (rank_of(input) == rank_of(site.x())) continue;
    fail("its inputs {} and {} differ in rank; addShuffle() can add dimensions of extent 1",
         site.shown(site.x()), site.shown(input));
  }
  return site.inputs;
}

Tensor activated(const Site& site, ActivationType type, float alpha, float beta) {
  const Tensor& x = site.x();
  const auto scaled = [&](const std::string& function) {
    return site.op(
        "Mul", {site.op(function, {site.op("Mul", {x, site.scalar(beta)})}), site.scalar(alpha)});
  };
  switch (type) {
    case ActivationType::kRELU: return site.op("Relu", {x});
    case ActivationType::kSIGMOID: return site.op("Sigmoid", {x});
    case ActivationType::kTANH: return site.op("Tanh", {x});
    case ActivationType::kLEAKY_RELU: return site.op("LeakyRelu", {x}, {{"alpha", alpha}});
    case ActivationType::kELU: return site.op("Elu", {x}, {{"alpha", alpha}});
    case ActivationType::kSELU: return site.op("Selu", {x}, {{"alpha", alpha}, {"gamma", beta}});
    case ActivationType::kSOFTSIGN: return site.op("Softsign", {x});
    case ActivationType::kSOFTPLUS: return scaled("Softplus");
    case ActivationType::kCLIP: return site.op("Clip", {x}, {{"min", alpha}, {"max", beta}});
    case ActivationType::kHARD_SIGMOID:
      return site.op("HardSigmoid", {x}, {{"alpha", alpha}, {"beta", beta}});
    case ActivationType::kSCALED_TANH: return scaled("Tanh");
    case ActivationType::kTHRESHOLDED_RELU:
      return site.op("ThresholdedRelu", {x}, {{"alpha", alpha}});
    case ActivationType::kGELU_ERF: return site.op("Gelu", {x});
    case ActivationType::kGELU_TANH: return site.op("Gelu", {x}, {{"approximate", "tanh"}});
  }
  fail("{} is no ActivationType", number(type));
}

// The scale and zero point of a Quantize or Dequantize layer, as ONNX has them.
Tensor converted(const Site& site, const std::string& type, const Tensor& x, tare::DataType stored,
                 int axis) {
  site.need_explicit_batch();
  const bool is_single = element_count(site.inputs[1].dims()) == 1;
  if (!is_single && axis < 0) fail("it has a scale for each channel, so it needs setAxis()");
  const auto flat = [&](const Tensor& given) {
    const Tensor row = site.reshape(given, tare::Dims{-1});
    return is_single ? site.op("Squeeze", {row}) : row;
  };
  const Tensor scale = flat(site.inputs[1]);
  const Tensor zero = site.input(2) ? flat(site.input(2)) : site.op("Sub", {scale, scale});
  return site.op(type, {x, scale, site.cast(zero, stored)}, {{"axis", std::max(axis, 0)}});
}

}  // namespace

Tensors quantize(const Site& site) {
  const auto& layer = site.as<IQuantizeLayer>();
  const DataType type = layer.outputTypeIsSet(0) ? layer.getOutputType(0) : layer.getToType();
  return {converted(site, "QuantizeLinear", site.x(), to_tare(type), layer.getAxis())};
}

Tensors dequantize(const Site& site) {
  const auto& layer = site.as<IDequantizeLayer>();
  // Version 8 holds quantised weights as floats.
  const Tensor x = size_of(site.x().type()) > 1 && is_float(site.x().type())
                       ? site.cast(site.x(), tare::DataType::kInt8)
                       : site.x();
  const Tensor y = converted(site, "DequantizeLinear", x, x.type(), layer.getAxis());
  return {layer.getToType() == DataType::kFLOAT ? y : site.cast(y, to_tare(layer.getToType()))};
}

Tensors activation(const Site& site) {
  const auto& layer = site.as<IActivationLayer>();
  return {activated(site, layer.getActivationType(), layer.getAlpha(), layer.getBeta())};
}

Tensors parametric_relu(const Site& site) { return {site.op("PRelu", of_one_rank(site))}; }
Tensors select(const Site& site) { return {site.op("Where", of_one_rank(site))}; }
Tensors identity(const Site& site) { return {site.x()}; }
Tensors cast(const Site& site) {
  return {site.cast(site.x(), to_tare(site.as<ICastLayer>().getToType()))};
}

Tensors elementwise(const Site& site) {
  constexpr std::array kNames = {"Add", "Mul", "Max", "Min", "Sub",   "Div",     "Pow",
                                 "Div", "And", "Or",  "Xor", "Equal", "Greater", "Less"};
  const ElementWiseOperation operation = site.as<IElementWiseLayer>().getOperation();
  Tensors operands = of_one_rank(site);
  if (operation != ElementWiseOperation::kFLOOR_DIV)
    return {site.op(entry(kNames, operation), operands)};
  if (is_float(site.x().type())) return {site.op("Floor", {site.op("Div", operands)})};
  // Div rounds integers towards 0, and Mod has the divisor's sign.
  operands[0] = site.op("Sub", {operands[0], site.op("Mod", operands)});
  return {site.op("Div", operands)};
}

Tensors unary(const Site& site) {
  constexpr std::array kNames = {"Exp",   "Log",   "Sqrt",  "Reciprocal", "Abs",   "Neg",  "Sin",
                                 "Cos",   "Tan",   "Sinh",  "Cosh",       "Asin",  "Acos", "Atan",
                                 "Asinh", "Acosh", "Atanh", "Ceil",       "Floor", "Erf",  "Not",
                                 "Sign",  "Round", "IsInf", "IsNaN"};
  return {site.op(entry(kNames, site.as<IUnaryLayer>().getOperation()), {site.x()})};
}

Tensors softmax(const Site& site) {
  const uint32_t mask = site.as<ISoftMaxLayer>().getAxes();
  const int axis = mask == 0 ? site.axis(kUsualAxis, site.x()) : site.single_axis(mask, site.x());
  return {site.op("Softmax", {site.x()}, {{"axis", axis}})};
}

Tensors reduce(const Site& site) {
  constexpr std::array kNames = {"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceMean"};
  const auto& layer = site.as<IReduceLayer>();
  return {site.op(entry(kNames, layer.getOperation()), {site.x()},
                  {{"axes", site.axes(layer.getReduceAxes(), site.x())},
                   {"keepdims", layer.getKeepDimensions() ? 1 : 0}})};
}

Tensors top_k(const Site& site) {
  const auto& layer = site.as<ITopKLayer>();
  const Tensors top =
      site.ops("TopK", 2, {site.x(), site.input(1) ? site.input(1) : site.integers({layer.getK()})},
               {{"axis", site.single_axis(layer.getReduceAxes(), site.x())},
                {"largest", layer.getOperation() == TopKOperation::kMAX ? 1 : 0}});
  return {top[0], site.cast(top[1], tare::DataType::kInt32)};
}

Tensors lrn(const Site& site) {
  const auto& layer = site.as<ILRNLayer>();
  return {site.op("LRN", {site.x()},
                  {{"size", layer.getWindowSize()},
                   {"alpha", layer.getAlpha()},
                   {"beta", layer.getBeta()},
                   {"bias", layer.getK()}})};
}

Tensors normalization(const Site& site) {
  const auto& layer = site.as<INormalizationLayer>();
  const Tensor& x = of_one_rank(site)[0];
  const tare::Dims axes = site.axes(layer.getAxes(), x);
  if (layer.getNbGroups() != 1) {
    const auto flat = [&](int input) { return site.reshape(site.inputs[input], tare::Dims{-1}); };
    return {site.op("GroupNormalization", {x, flat(1), flat(2)},
                    {{"num_groups", layer.getNbGroups()}, {"epsilon", layer.getEpsilon()}})};
  }
  if (axes[0] + std::ssize(axes) != rank_of(x)) {
    fail(tare::ErrorCode::kUnsupported,
         "it can normalise only the last axes; addShuffle() can put them there");
  }
  return {site.op("LayerNormalization", site.inputs,
                  {{"axis", axes[0]}, {"epsilon", layer.getEpsilon()}})};
}

}  // namespace nvinfer1::detail::layers
