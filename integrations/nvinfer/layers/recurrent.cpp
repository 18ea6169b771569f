// IRNNv2Layer, as a stack of ONNX's RNN, LSTM or GRU.
#include <array>

#include "nvinfer/layers/layers.h"

namespace nvinfer1::detail::layers {
namespace {

// In ONNX's order.
std::vector<RNNGateType> gates_of(RNNOperation operation) {
  using Gate = RNNGateType;
  if (operation == RNNOperation::kLSTM)
    return {Gate::kINPUT, Gate::kOUTPUT, Gate::kFORGET, Gate::kCELL};
  if (operation == RNNOperation::kGRU) return {Gate::kUPDATE, Gate::kRESET, Gate::kHIDDEN};
  return {Gate::kINPUT};
}

// One level's input weights, recurrent weights and biases.
Tensors level_weights(const Site& site, int level, int directions, int64_t features) {
  const auto& layer = site.as<IRNNv2Layer>();
  const int64_t hidden = layer.getHiddenSize();
  std::array<Tensors, 3> parts;
  for (int at = level * directions; at < (level + 1) * directions; ++at) {
    for (const bool of_input : {true, false}) {
      for (const RNNGateType gate : gates_of(layer.getOperation())) {
        const std::string what = fmt::format("gate {} in layer {}", number(gate), at);
        parts[of_input ? 0 : 1].push_back(site.weights(layer.getWeightsForGate(at, gate, of_input),
                                                       {hidden, of_input ? features : hidden},
                                                       what));
        const Weights bias = layer.getBiasForGate(at, gate, of_input);
        parts[2].push_back(bias.count > 0 ? site.weights(bias, {hidden}, "bias of " + what)
                                          : site.op("ConstantOfShape", {site.integers({hidden})}));
      }
    }
  }
  const auto stacked = [&](const Tensors& all, const tare::Dims& dims) {
    return site.reshape(site.op("Concat", all, {{"axis", 0}}), dims);
  };
  return {stacked(parts[0], {directions, -1, features}),
          stacked(parts[1], {directions, -1, hidden}), stacked(parts[2], {directions, -1})};
}

}  // namespace

Tensors recurrent(const Site& site) {
  const auto& layer = site.as<IRNNv2Layer>();
  const RNNOperation operation = layer.getOperation();
  const int rank = rank_of(site.x());
  if (layer.getInputMode() == RNNInputMode::kSKIP)
    fail(tare::ErrorCode::kUnsupported, "RNNInputMode::kSKIP is not supported");
  if (rank < site.lead + 2 || layer.getLayerCount() < 1)
    fail("it needs a layer, and an input of steps and features, not {}", site.shown(site.x()));
  const int directions = layer.getDirection() == RNNDirection::kBIDIRECTION ? 2 : 1;
  if (operation == RNNOperation::kRELU && directions == 2)
    fail(tare::ErrorCode::kUnsupported, "kRELU is supported in one direction only");
  // All axes before the last two are the batch, which ONNX has second.
  const auto inward = [&](const Tensor& given) {
    const Tensor x = site.for_each_image(given);
    return tare::transpose(
        site.reshape(x, Tensors{site.integers({-1}), site.extents(x, rank - 2, rank)}), {1, 0, 2});
  };
  const auto outward = [&](const Tensor& x) {
    const Tensor y = tare::transpose(x, {1, 0, 2});
    return site.reshape(y, Tensors{site.extents(site.x(), 0, rank - 2), site.extents(y, 1, 3)});
  };
  tare::Attributes attributes = {{"hidden_size", layer.getHiddenSize()},
                                 {"direction", directions == 2 ? "bidirectional" : "forward"}};
  if (operation == RNNOperation::kGRU) attributes["linear_before_reset"] = 1;
  if (operation == RNNOperation::kRELU) attributes["activations"] = "Relu";
  const size_t kinds = operation == RNNOperation::kLSTM ? 2 : 1;  // of state

  Tensor x = inward(site.x());
  std::vector<Tensors> last(kinds);
  for (int level = 0; level < layer.getLayerCount(); ++level) {
    Tensors operands = level_weights(site, level, directions, x.dims()[2]);
    operands.insert(operands.begin(), x);
    operands.push_back(site.input(3) ? site.reshape(site.input(3), tare::Dims{-1}) : Tensor());
    for (size_t kind = 1; kind <= kinds; ++kind) {
      const int64_t first = int64_t{level} * directions;
      operands.push_back(site.input(kind)
                             ? tare::slice(inward(site.input(kind)), 0, first, first + directions)
                             : Tensor());
    }
    const Tensors results = site.ops(entry(std::array{"RNN", "RNN", "LSTM", "GRU"}, operation),
                                     static_cast<int>(kinds) + 1, operands, attributes);
    x = site.reshape(tare::transpose(results[0], {0, 2, 1, 3}), tare::Dims{0, 0, -1});
    for (size_t kind = 0; kind < kinds; ++kind) last[kind].push_back(results[kind + 1]);
  }
  Tensors outputs = {outward(x)};
  for (const Tensors& states : last)
    outputs.push_back(outward(site.op("Concat", states, {{"axis", 0}})));
  return outputs;
}

}  // namespace nvinfer1::detail::layers
