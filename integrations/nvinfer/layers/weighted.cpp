// Layers with weights or windows.
#include <algorithm>
#include <array>

#include "nvinfer/layers/layers.h"

namespace nvinfer1::detail::layers {
namespace {

using tare::Attributes;

tare::Dims per_axis(const Dims& given, size_t count, int64_t usual, std::string_view what) {
  const tare::Dims values = given.nbDims < 0 ? tare::Dims() : to_tare(given);
  if (std::count(values.begin(), values.end(), usual) == std::ssize(values))
    return tare::Dims(count, usual);
  if (values.size() != count)
    fail("its {} has {} values, and its window {} axes", what, values.size(), count);
  return values;
}

Attributes window_of(const WindowLayer& layer, size_t count) {
  constexpr std::array kModes = {"NOTSET",     "NOTSET", "SAME_UPPER",
                                 "SAME_LOWER", "NOTSET", "NOTSET"};
  return {{"strides", per_axis(layer.getStrideNd(), count, 1, "stride")},
          {"auto_pad", entry(kModes, layer.getPaddingMode())},
          {"pads", joined(per_axis(layer.getPrePadding(), count, 0, "padding"),
                          per_axis(layer.getPostPadding(), count, 0, "padding"))}};
}

bool rounds_up(const WindowLayer& layer) {
  return layer.getPaddingMode() == PaddingMode::kEXPLICIT_ROUND_UP ||
         layer.getPaddingMode() == PaddingMode::kCAFFE_ROUND_UP;
}

// ONNX's ceil_mode, like Caffe, drops a last window that starts in the padding. kEXPLICIT_ROUND_UP
// keeps it, and here it gives 0.
Tensor with_last_window(const Site& site, const Tensor& x, const Tensor& y,
                        const Attributes& window) {
  const auto& size = std::get<tare::Dims>(window.at("kernel_shape"));
  const auto& strides = std::get<tare::Dims>(window.at("strides"));
  const auto& pads = std::get<tare::Dims>(window.at("pads"));
  tare::Dims reach;
  bool may_lack = false;
  for (size_t i = 0; i < size.size(); ++i) {
    reach.push_back(pads[i] + pads[size.size() + i] - size[i] + 2 * strides[i] - 1);
    may_lack = may_lack || pads[size.size() + i] + strides[i] > size[i];
  }
  if (!may_lack) return y;
  const Tensor wanted =
      (site.extents(x, 2, rank_of(x)) + site.integers(reach)) / site.integers(strides);
  const Tensor none = site.integers(tare::Dims(rank_of(y) + 2, 0));
  return site.op("Pad", {y, site.op("Concat", {none, wanted - site.extents(y, 2, rank_of(y))},
                                    {{"axis", 0}})});
}

// Any number of axes before the channels, or none, are a batch.
template <class Body>
Tensor over_images(const Site& site, int spatial, Body body) {
  const Tensor& x = site.x();
  const int channel = rank_of(x) - spatial - 1;
  if (channel < site.lead)
    fail("its input {} needs channels and {} more axes", site.shown(x), spatial);
  if (channel == 1) return body(x);
  const Tensor y =
      body(site.reshape(x, Tensors{site.integers({-1}), site.extents(x, channel, rank_of(x))}));
  return site.reshape(y, Tensors{site.extents(x, 0, channel), site.extents(y, 1, rank_of(y))});
}

Tensor bias_of(const Site& site, const Weights& given, int64_t count) {
  if (site.input(2) && given.count == 0) return site.reshape(site.input(2), tare::Dims{count});
  return given.count == 0 ? Tensor() : site.weights(given, {count}, "bias");
}

Tensors convolve(const Site& site, bool transposed) {
  const auto& layer = site.as<KernelLayer>();
  const tare::Dims taps = to_tare(layer.getKernelSizeNd());
  const int64_t groups = layer.getNbGroups();
  const int64_t maps = layer.getNbOutputMaps();
  Attributes attributes = window_of(layer, taps.size());
  attributes["dilations"] = per_axis(layer.getDilationNd(), taps.size(), 1, "dilation");
  attributes["group"] = groups;
  auto& pads = std::get<tare::Dims>(attributes["pads"]);
  for (size_t i = 0; i < taps.size() && !transposed; ++i) {
    if (layer.getPaddingMode() >= PaddingMode::kCAFFE_ROUND_DOWN) pads[taps.size() + i] = pads[i];
    if (rounds_up(layer))
      pads[taps.size() + i] += std::get<tare::Dims>(attributes["strides"])[i] - 1;
  }
  return {over_images(site, static_cast<int>(taps.size()), [&](const Tensor& x) {
    const int64_t channels = x.dims()[1];
    if (groups < 1 || channels < 1 || channels % groups != 0 || maps % groups != 0) {
      fail("{} groups must divide its {} channels and its {} output maps", groups, channels, maps);
    }
    const tare::Dims dims =
        joined({transposed ? channels : maps, (transposed ? maps : channels) / groups}, taps);
    const Tensor kernel = site.input(1) && layer.getKernelWeights().count == 0
                              ? site.reshape(site.input(1), dims)
                              : site.weights(layer.getKernelWeights(), dims, "kernel");
    return site.op(transposed ? "ConvTranspose" : "Conv",
                   {x, kernel, bias_of(site, layer.getBiasWeights(), maps)}, attributes);
  })};
}

// The usual cause is a tensor with a depth, of which the channels are then taken for rows.
[[noreturn]] void fail_kernel_count(const Site& site, int64_t outputs, int64_t given) {
  const tare::Dims dims = site.x().dims();
  const auto last = [&](size_t count) { return std::span(dims).last(count); };
  const auto volume = [&](size_t count) { return element_count(last(count)); };
  std::string remedy = "Check the kernel, and the layers before this one";
  for (size_t count = 4; count + site.lead <= dims.size() && last(count)[0] > 0; ++count) {
    if (volume(count) * outputs != given) continue;
    std::string kept;
    for (size_t axis = site.lead; axis < dims.size() - count; ++axis) kept += "0, ";
    remedy = fmt::format(
        "It suits the last {} dimensions, {} = {}: put an addShuffle() before this layer, with "
        "setReshapeDimensions(Dims{{{}, {{{}{}, 1, 1}}}})",
        count, text(last(count)), volume(count), dims.size() - site.lead - count + 3, kept,
        volume(count));
    break;
  }
  fail(
      "addFullyConnected flattens only the last three dimensions of its input {}, which are {} = "
      "{} "
      "values, and takes all before them as rows. So {} outputs need a kernel of {} weights, but "
      "it has {}. {}.",
      site.shown(site.x()), text(last(3)), volume(3), outputs, outputs * volume(3), given, remedy);
}

bool is_all_ones(const Weights& weights) {
  const auto* values = static_cast<const float*>(weights.values);
  return weights.type == DataType::kFLOAT && values != nullptr &&
         std::all_of(values, values + weights.count, [](float value) { return value == 1; });
}

}  // namespace

Tensors convolution(const Site& site) { return convolve(site, false); }
Tensors deconvolution(const Site& site) { return convolve(site, true); }

Tensors pooling(const Site& site) {
  const auto& layer = site.as<IPoolingLayer>();
  const tare::Dims size = to_tare(layer.getWindowSizeNd());
  Attributes attributes = window_of(layer, size.size());
  attributes["kernel_shape"] = size;
  attributes["ceil_mode"] = rounds_up(layer) ? 1 : 0;
  for (size_t i = 0; i < size.size() && layer.getPaddingMode() == PaddingMode::kCAFFE_ROUND_DOWN;
       ++i) {
    int64_t& after = std::get<tare::Dims>(attributes["pads"])[size.size() + i];
    after = std::min(after, size[i] - 1);
  }
  Attributes averaging = attributes;
  averaging["count_include_pad"] = layer.getAverageCountExcludesPadding() ? 0 : 1;
  const auto pooled = [&](const Tensor& x) {
    if (layer.getPoolingType() == PoolingType::kMAX) return site.op("MaxPool", {x}, attributes);
    Tensor average = site.op("AveragePool", {x}, averaging);
    if (layer.getPoolingType() == PoolingType::kAVERAGE) return average;
    const float blend = layer.getBlendFactor();
    return site.op("Add",
                   {site.op("Mul", {average, site.scalar(blend)}),
                    site.op("Mul", {site.op("MaxPool", {x}, attributes), site.scalar(1 - blend)})});
  };
  return {over_images(site, static_cast<int>(size.size()), [&](const Tensor& x) {
    const bool keeps_last = layer.getPaddingMode() == PaddingMode::kEXPLICIT_ROUND_UP;
    return keeps_last ? with_last_window(site, x, pooled(x), attributes) : pooled(x);
  })};
}

Tensors fully_connected(const Site& site) {
  const auto& layer = site.as<IFullyConnectedLayer>();
  const tare::Dims dims = site.x().dims();
  const int rows = rank_of(site.x()) - 3;
  if (rows < site.lead || *std::min_element(dims.begin() + rows, dims.end()) < 0) {
    fail(
        "addFullyConnected needs an input whose last three dimensions are fixed, not {}; "
        "addShuffle() can append two of extent 1",
        site.shown(site.x()));
  }
  const int64_t features = element_count(std::span(dims).last(3));
  const int64_t outputs = layer.getNbOutputChannels();
  const Weights given = layer.getKernelWeights();
  if (!site.input(1) && given.count != element_count(std::array{outputs, features}))
    fail_kernel_count(site, outputs, given.count);
  const Tensor kernel = site.input(1) ? site.reshape(site.input(1), tare::Dims{outputs, features})
                                      : site.weights(given, {outputs, features}, "kernel");
  const Tensor y = site.op("Gemm",
                           {site.reshape(site.x(), tare::Dims{-1, features}), kernel,
                            bias_of(site, layer.getBiasWeights(), outputs)},
                           {{"transB", 1}});
  return {
      site.reshape(y, Tensors{site.extents(site.x(), 0, rows), site.integers({outputs, 1, 1})})};
}

Tensors matrix_multiply(const Site& site) {
  const auto& layer = site.as<IMatrixMultiplyLayer>();
  Tensors operands;
  tare::Dims added;  // the axes that stand in for a vector's missing one
  for (int i = 0; i < 2; ++i) {
    Tensor operand = site.inputs[i];
    const int rank = rank_of(operand);
    if (layer.getOperation(i) == MatrixOperation::kVECTOR) {
      added.push_back(i - 2);
      operand = site.op("Unsqueeze", {operand}, {{"axes", i - 2}});
    }
    if (rank_of(operand) < site.lead + 2)
      fail("its input {} is no matrix", site.shown(site.inputs[i]));
    if (layer.getOperation(i) == MatrixOperation::kTRANSPOSE) {
      tare::Dims order(rank);
      for (int axis = 0; axis < rank; ++axis) order[axis] = axis;
      std::swap(order[rank - 1], order[rank - 2]);
      operand = site.op("Transpose", {operand}, {{"perm", order}});
    }
    operands.push_back(operand);
  }
  if (rank_of(operands[0]) != rank_of(operands[1])) {
    fail("its inputs {} and {} differ in rank; addShuffle() can add dimensions of extent 1",
         site.shown(site.inputs[0]), site.shown(site.inputs[1]));
  }
  const Tensor y = site.op("MatMul", operands);
  return {added.empty() ? y : site.op("Squeeze", {y}, {{"axes", added}})};
}

Tensors einsum(const Site& site) {
  site.need_explicit_batch();
  return {site.op("Einsum", site.inputs, {{"equation", site.state.equation}})};
}

Tensors scale(const Site& site) {
  const auto& layer = site.as<IScaleLayer>();
  const tare::Dims all = site.x().dims();
  tare::Dims dims(all.size(), 1);
  if (layer.getMode() != ScaleMode::kUNIFORM) {
    const int channel = site.axis(layer.getChannelAxis(), site.x());
    std::copy(all.begin() + channel,
              layer.getMode() == ScaleMode::kCHANNEL ? all.begin() + channel + 1 : all.end(),
              dims.begin() + channel);
  }
  const Weights factor = layer.getScale();
  Tensor y = site.op(
      "Mul", {site.x(), factor.count > 0 ? site.weights(factor, dims, "scale") : site.scalar(1)});
  if (layer.getShift().count > 0)
    y = site.op("Add", {y, site.weights(layer.getShift(), dims, "shift")});
  if (layer.getPower().count == 0) return {y};
  // Batch norm is usually written with powers of 1, which would keep it from being folded.
  const Tensor power = site.weights(layer.getPower(), dims, "power");
  return {is_all_ones(layer.getPower()) ? y : site.op("Pow", {y, power})};
}

Tensors constant(const Site& site) {
  const auto& layer = site.as<IConstantLayer>();
  return {site.weights(layer.getWeights(),
                       joined(tare::Dims(site.lead, 1), to_tare(layer.getDimensions())),
                       "constant")};
}

}  // namespace nvinfer1::detail::layers
