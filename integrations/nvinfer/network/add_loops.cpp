// The calls of NvInferLoops.h, which only take note of their arguments.
#include "nvinfer/network/definition.h"

namespace nvinfer1 {
namespace {

using detail::add;
using detail::Construct;
using detail::LayerState;

Construct* add_construct(INetworkDefinition& network, std::string_view kind) {
  detail::Definition& owner = detail::Definition::of(network);
  return &owner.constructs.emplace_back(
      owner, fmt::format("(Unnamed {}* {})", kind, owner.constructs.size()));
}

template <class Layer>
Layer* add_boundary(Construct& construct, LayerType type, const std::vector<ITensor*>& inputs,
                    int outputs = 1) {
  auto* layer = add<Layer>(&construct.owner, type, inputs, outputs);
  LayerState::of(*layer)->construct = &construct;
  construct.boundary.push_back(LayerState::of(*layer));
  return layer;
}

Weights weights_at(const std::map<LayerState::Gate, Weights>& all, const LayerState::Gate& gate) {
  const auto found = all.find(gate);
  return found != all.end() ? found->second : detail::kNoWeights;
}

}  // namespace

ILoop* INetworkDefinition::addLoop() { return add_construct(*this, "Loop"); }
ILoop* ILoopBoundaryLayer::getLoop() const noexcept { return LayerState::of(*this).construct; }

IRecurrenceLayer* ILoop::addRecurrence(ITensor& first) {
  return add_boundary<IRecurrenceLayer>(static_cast<Construct&>(*this), LayerType::kRECURRENCE,
                                        {&first});
}

ITripLimitLayer* ILoop::addTripLimit(ITensor& limit, TripLimit kind) {
  auto* layer = add_boundary<ITripLimitLayer>(static_cast<Construct&>(*this),
                                              LayerType::kTRIP_LIMIT, {&limit}, 0);
  layer->setTripLimit(kind);
  return layer;
}

IIteratorLayer* ILoop::addIterator(ITensor& x, int32_t axis, bool reverse) {
  auto* layer =
      add_boundary<IIteratorLayer>(static_cast<Construct&>(*this), LayerType::kITERATOR, {&x});
  layer->setAxis(axis);
  layer->setReverse(reverse);
  return layer;
}

ILoopOutputLayer* ILoop::addLoopOutput(ITensor& x, LoopOutput kind, int32_t axis) {
  auto* layer =
      add_boundary<ILoopOutputLayer>(static_cast<Construct&>(*this), LayerType::kLOOP_OUTPUT, {&x});
  layer->setLoopOutput(kind);
  layer->setAxis(axis);
  return layer;
}

IIfConditional* INetworkDefinition::addIfConditional() {
  return add_construct(*this, "Conditional");
}
IIfConditional* IIfConditionalBoundaryLayer::getConditional() const noexcept {
  return LayerState::of(*this).construct;
}

IConditionLayer* IIfConditional::setCondition(ITensor& condition) {
  return add_boundary<IConditionLayer>(static_cast<Construct&>(*this), LayerType::kCONDITION,
                                       {&condition}, 0);
}

IIfConditionalInputLayer* IIfConditional::addInput(ITensor& x) {
  return add_boundary<IIfConditionalInputLayer>(static_cast<Construct&>(*this),
                                                LayerType::kCONDITIONAL_INPUT, {&x});
}

IIfConditionalOutputLayer* IIfConditional::addOutput(ITensor& if_true, ITensor& if_false) {
  return add_boundary<IIfConditionalOutputLayer>(
      static_cast<Construct&>(*this), LayerType::kCONDITIONAL_OUTPUT, {&if_true, &if_false});
}

IRNNv2Layer* INetworkDefinition::addRNNv2(ITensor& x, int32_t layers, int32_t hidden,
                                          int32_t most_steps, RNNOperation operation) {
  auto* layer =
      add<IRNNv2Layer>(this, LayerType::kRNN_V2, {&x}, operation == RNNOperation::kLSTM ? 3 : 2);
  layer->setLayerCount(layers);
  layer->setHiddenSize(hidden);
  layer->setMaxSeqLength(most_steps);
  layer->setOperation(operation);
  return layer;
}

void IRNNv2Layer::setWeightsForGate(int32_t layer, RNNGateType gate, bool of_input,
                                    Weights weights) {
  LayerState::of(*this)->gate_weights[{layer, gate, of_input}] = weights;
  changed();
}

void IRNNv2Layer::setBiasForGate(int32_t layer, RNNGateType gate, bool of_input, Weights bias) {
  LayerState::of(*this)->gate_biases[{layer, gate, of_input}] = bias;
  changed();
}

Weights IRNNv2Layer::getWeightsForGate(int32_t layer, RNNGateType gate, bool of_input) const {
  return weights_at(LayerState::of(*this).gate_weights, {layer, gate, of_input});
}

Weights IRNNv2Layer::getBiasForGate(int32_t layer, RNNGateType gate, bool of_input) const {
  return weights_at(LayerState::of(*this).gate_biases, {layer, gate, of_input});
}

}  // namespace nvinfer1
