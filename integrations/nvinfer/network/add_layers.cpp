// INetworkDefinition's add calls, which only take note of their arguments.
#include <algorithm>

#include "nvinfer/network/definition.h"

namespace nvinfer1 {
namespace {

using detail::add;
using detail::Definition;

Dims for_each_axis(const Dims& window, int64_t value) {
  Dims dims = window;
  std::fill_n(dims.d, std::clamp<int32_t>(dims.nbDims, 0, Dims::MAX_DIMS), value);
  return dims;
}

void set_usual_window(detail::WindowLayer& layer, const Dims& size) {
  layer.setStrideNd(for_each_axis(size, 1));
  layer.setPaddingNd(for_each_axis(size, 0));
}

template <class Layer>
Layer* with_kernel(Layer* layer, int32_t maps, const Dims& size, Weights kernel, Weights bias) {
  set_usual_window(*layer, size);
  layer->setDilationNd(for_each_axis(size, 1));
  layer->setNbOutputMaps(maps);
  layer->setKernelSizeNd(size);
  layer->setKernelWeights(kernel);
  layer->setBiasWeights(bias);
  return layer;
}

std::vector<ITensor*> listed(ITensor* const* inputs, int32_t count, const char* call) {
  if (count < 1 || inputs == nullptr || std::count(inputs, inputs + count, nullptr) > 0) {
    detail::fail("{} needs at least one input, and none may be null", call);
  }
  return {inputs, inputs + count};
}

}  // namespace

std::pair<float, float> detail::usual_parameters(ActivationType type) {
  switch (type) {
    case ActivationType::kLEAKY_RELU: return {0.01F, 0};
    case ActivationType::kSELU: return {1.67326319F, 1.05070102F};
    case ActivationType::kHARD_SIGMOID: return {0.2F, 0.5F};
    case ActivationType::kCLIP: return {0, 0};
    default: return {1, 1};
  }
}

IConvolutionLayer* INetworkDefinition::addConvolutionNd(ITensor& x, int32_t maps, const Dims& size,
                                                        Weights kernel, Weights bias) {
  return with_kernel(add<IConvolutionLayer>(this, LayerType::kCONVOLUTION, {&x}), maps, size,
                     kernel, bias);
}

IDeconvolutionLayer* INetworkDefinition::addDeconvolutionNd(ITensor& x, int32_t maps,
                                                            const Dims& size, Weights kernel,
                                                            Weights bias) {
  return with_kernel(add<IDeconvolutionLayer>(this, LayerType::kDECONVOLUTION, {&x}), maps, size,
                     kernel, bias);
}

IPoolingLayer* INetworkDefinition::addPoolingNd(ITensor& x, PoolingType type, const Dims& size) {
  auto* layer = add<IPoolingLayer>(this, LayerType::kPOOLING, {&x});
  layer->setPoolingType(type);
  layer->setWindowSizeNd(size);
  set_usual_window(*layer, size);
  return layer;
}

IFullyConnectedLayer* INetworkDefinition::addFullyConnected(ITensor& x, int32_t outputs,
                                                            Weights kernel, Weights bias) {
  auto* layer = add<IFullyConnectedLayer>(this, LayerType::kFULLY_CONNECTED, {&x});
  layer->setNbOutputChannels(outputs);
  layer->setKernelWeights(kernel);
  layer->setBiasWeights(bias);
  return layer;
}

IMatrixMultiplyLayer* INetworkDefinition::addMatrixMultiply(ITensor& a, MatrixOperation on_a,
                                                            ITensor& b, MatrixOperation on_b) {
  auto* layer = add<IMatrixMultiplyLayer>(this, LayerType::kMATRIX_MULTIPLY, {&a, &b});
  layer->setOperation(0, on_a);
  layer->setOperation(1, on_b);
  return layer;
}

IActivationLayer* INetworkDefinition::addActivation(ITensor& x, ActivationType type) {
  auto* layer = add<IActivationLayer>(this, LayerType::kACTIVATION, {&x});
  layer->setActivationType(type);
  layer->setAlpha(detail::usual_parameters(type).first);
  layer->setBeta(detail::usual_parameters(type).second);
  return layer;
}

IParametricReLULayer* INetworkDefinition::addParametricReLU(ITensor& x, ITensor& slopes) {
  return add<IParametricReLULayer>(this, LayerType::kPARAMETRIC_RELU, {&x, &slopes});
}

IScaleLayer* INetworkDefinition::addScaleNd(ITensor& x, ScaleMode mode, Weights shift,
                                            Weights scale, Weights power, int32_t channel_axis) {
  auto* layer = add<IScaleLayer>(this, LayerType::kSCALE, {&x});
  layer->setMode(mode);
  layer->setShift(shift);
  layer->setScale(scale);
  layer->setPower(power);
  layer->setChannelAxis(channel_axis);
  return layer;
}

IElementWiseLayer* INetworkDefinition::addElementWise(ITensor& a, ITensor& b,
                                                      ElementWiseOperation operation) {
  auto* layer = add<IElementWiseLayer>(this, LayerType::kELEMENTWISE, {&a, &b});
  layer->setOperation(operation);
  return layer;
}

IUnaryLayer* INetworkDefinition::addUnary(ITensor& x, UnaryOperation operation) {
  auto* layer = add<IUnaryLayer>(this, LayerType::kUNARY, {&x});
  layer->setOperation(operation);
  return layer;
}

ISelectLayer* INetworkDefinition::addSelect(ITensor& condition, ITensor& then, ITensor& otherwise) {
  return add<ISelectLayer>(this, LayerType::kSELECT, {&condition, &then, &otherwise});
}

IIdentityLayer* INetworkDefinition::addIdentity(ITensor& x) {
  return add<IIdentityLayer>(this, LayerType::kIDENTITY, {&x});
}

ICastLayer* INetworkDefinition::addCast(ITensor& x, DataType type) {
  auto* layer = add<ICastLayer>(this, LayerType::kCAST, {&x});
  layer->setToType(type);
  return layer;
}

ISoftMaxLayer* INetworkDefinition::addSoftMax(ITensor& x) {
  return add<ISoftMaxLayer>(this, LayerType::kSOFTMAX, {&x});
}

IReduceLayer* INetworkDefinition::addReduce(ITensor& x, ReduceOperation operation, uint32_t axes,
                                            bool keep) {
  auto* layer = add<IReduceLayer>(this, LayerType::kREDUCE, {&x});
  layer->setOperation(operation);
  layer->setReduceAxes(axes);
  layer->setKeepDimensions(keep);
  return layer;
}

ITopKLayer* INetworkDefinition::addTopK(ITensor& x, TopKOperation operation, int32_t k,
                                        uint32_t axes) {
  auto* layer = add<ITopKLayer>(this, LayerType::kTOPK, {&x}, 2);
  layer->setOperation(operation);
  layer->setK(k);
  layer->setReduceAxes(axes);
  return layer;
}

ILRNLayer* INetworkDefinition::addLRN(ITensor& x, int32_t window, float alpha, float beta,
                                      float k) {
  auto* layer = add<ILRNLayer>(this, LayerType::kLRN, {&x});
  layer->setWindowSize(window);
  layer->setAlpha(alpha);
  layer->setBeta(beta);
  layer->setK(k);
  return layer;
}

INormalizationLayer* INetworkDefinition::addNormalization(ITensor& x, ITensor& scale, ITensor& bias,
                                                          uint32_t axes) {
  auto* layer = add<INormalizationLayer>(this, LayerType::kNORMALIZATION, {&x, &scale, &bias});
  layer->setAxes(axes);
  return layer;
}

IConstantLayer* INetworkDefinition::addConstant(const Dims& dims, Weights weights) {
  auto* layer = add<IConstantLayer>(this, LayerType::kCONSTANT, {});
  layer->setDimensions(dims);
  layer->setWeights(weights);
  return layer;
}

IShapeLayer* INetworkDefinition::addShape(ITensor& x) {
  return add<IShapeLayer>(this, LayerType::kSHAPE, {&x});
}

IConcatenationLayer* INetworkDefinition::addConcatenation(ITensor* const* inputs, int32_t count) {
  return detail::attempt<IConcatenationLayer*>(Definition::of(*this).logger, nullptr, [&] {
    return add<IConcatenationLayer>(this, LayerType::kCONCATENATION,
                                    listed(inputs, count, "addConcatenation"));
  });
}

IShuffleLayer* INetworkDefinition::addShuffle(ITensor& x) {
  return add<IShuffleLayer>(this, LayerType::kSHUFFLE, {&x});
}

ISliceLayer* INetworkDefinition::addSlice(ITensor& x, const Dims& start, const Dims& size,
                                          const Dims& stride) {
  auto* layer = add<ISliceLayer>(this, LayerType::kSLICE, {&x});
  layer->setStart(start);
  layer->setSize(size);
  layer->setStride(stride);
  return layer;
}

IPaddingLayer* INetworkDefinition::addPaddingNd(ITensor& x, const Dims& before, const Dims& after) {
  auto* layer = add<IPaddingLayer>(this, LayerType::kPADDING, {&x});
  layer->setPrePaddingNd(before);
  layer->setPostPaddingNd(after);
  return layer;
}

IResizeLayer* INetworkDefinition::addResize(ITensor& x) {
  return add<IResizeLayer>(this, LayerType::kRESIZE, {&x});
}

IGridSampleLayer* INetworkDefinition::addGridSample(ITensor& x, ITensor& grid) {
  return add<IGridSampleLayer>(this, LayerType::kGRID_SAMPLE, {&x, &grid});
}

IGatherLayer* INetworkDefinition::addGather(ITensor& data, ITensor& indices, int32_t axis) {
  auto* layer = add<IGatherLayer>(this, LayerType::kGATHER, {&data, &indices});
  layer->setGatherAxis(axis);
  return layer;
}

IOneHotLayer* INetworkDefinition::addOneHot(ITensor& indices, ITensor& values, ITensor& depth,
                                            int32_t axis) {
  auto* layer = add<IOneHotLayer>(this, LayerType::kONE_HOT, {&indices, &values, &depth});
  layer->setAxis(axis);
  return layer;
}

IGatherLayer* INetworkDefinition::addGatherV2(ITensor& data, ITensor& indices, GatherMode mode) {
  IGatherLayer* layer = addGather(data, indices, 0);
  layer->setMode(mode);
  return layer;
}

IScatterLayer* INetworkDefinition::addScatter(ITensor& data, ITensor& indices, ITensor& updates,
                                              ScatterMode mode) {
  auto* layer = add<IScatterLayer>(this, LayerType::kSCATTER, {&data, &indices, &updates});
  layer->setMode(mode);
  return layer;
}

IFillLayer* INetworkDefinition::addFill(const Dims& dims, FillOperation operation, DataType type) {
  auto* layer = add<IFillLayer>(this, LayerType::kFILL, {});
  layer->setDimensions(dims);
  layer->setOperation(operation);
  layer->setToType(type);
  return layer;
}

IReverseSequenceLayer* INetworkDefinition::addReverseSequence(ITensor& x, ITensor& lengths) {
  return add<IReverseSequenceLayer>(this, LayerType::kREVERSE_SEQUENCE, {&x, &lengths});
}

INonZeroLayer* INetworkDefinition::addNonZero(ITensor& x) {
  return add<INonZeroLayer>(this, LayerType::kNON_ZERO, {&x});
}

INMSLayer* INetworkDefinition::addNMS(ITensor& boxes, ITensor& scores, ITensor& most_of_a_class) {
  return add<INMSLayer>(this, LayerType::kNMS, {&boxes, &scores, &most_of_a_class}, 2);
}

IEinsumLayer* INetworkDefinition::addEinsum(ITensor* const* inputs, int32_t count,
                                            const char* equation) {
  return detail::attempt<IEinsumLayer*>(Definition::of(*this).logger, nullptr, [&] {
    auto* layer = add<IEinsumLayer>(this, LayerType::kEINSUM, listed(inputs, count, "addEinsum"));
    layer->setEquation(equation);
    return layer;
  });
}

bool IEinsumLayer::setEquation(const char* equation) {
  detail::LayerState::of(*this)->equation = detail::text_of(equation);
  changed();
  return equation != nullptr;
}

const char* IEinsumLayer::getEquation() const noexcept {
  return detail::LayerState::of(*this).equation.c_str();
}

IQuantizeLayer* INetworkDefinition::addQuantize(ITensor& x, ITensor& scale, DataType type) {
  auto* layer = add<IQuantizeLayer>(this, LayerType::kQUANTIZE, {&x, &scale});
  layer->setToType(type);
  return layer;
}

IDequantizeLayer* INetworkDefinition::addDequantize(ITensor& x, ITensor& scale, DataType type) {
  auto* layer = add<IDequantizeLayer>(this, LayerType::kDEQUANTIZE, {&x, &scale});
  layer->setToType(type);
  return layer;
}

IPluginV2Layer* INetworkDefinition::addPluginV2(ITensor* const* inputs, int32_t count,
                                                IPluginV2& plugin) {
  return detail::attempt<IPluginV2Layer*>(Definition::of(*this).logger, nullptr, [&] {
    const std::vector<ITensor*> reads = listed(inputs, count, "addPluginV2");
    IPluginV2* copy = plugin.clone();
    if (copy == nullptr) detail::fail("addPluginV2: the plugin's clone() gave null");
    auto* layer = new IPluginV2Layer(*copy);
    Definition::of(*this).add_layer(std::unique_ptr<ILayer>(layer), LayerType::kPLUGIN_V2, reads,
                                    copy->getNbOutputs());
    return layer;
  });
}

}  // namespace nvinfer1
