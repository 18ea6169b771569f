// Networks, tensors and layers, under their C++ names.
#include "casters.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TARE_LAYER(Class, Base, ...)                 \
  {                                                  \
    using C = Class;                                 \
    nb::class_<C, Base>(module, #Class) __VA_ARGS__; \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace tare::tensorrt {
namespace {

using nvinfer1::detail::KernelLayer;
using nvinfer1::detail::WindowLayer;

void bind_tensor(nb::module_& module) {
  using C = ITensor;
  nb::class_<C>(module, "ITensor")
      .TARE_BOTH(Name)
      .TARE_BOTH(Dimensions)
      .TARE_BOTH(DimensionName)
      .TARE_BOTH(Type)
      .TARE_BOTH(AllowedFormats)
      .TARE_BOTH(Location)
      .TARE_CALL(isNetworkInput)
      .TARE_CALL(isNetworkOutput)
      .TARE_CALL(isShapeTensor)
      .TARE_CALL(setDynamicRange)
      .TARE_CALL(dynamicRangeIsSet)
      .TARE_CALL(resetDynamicRange)
      .TARE_CALL(getDynamicRangeMin)
      .TARE_CALL(getDynamicRangeMax);
}

void bind_layer(nb::module_& module) {
  using C = ILayer;
  nb::class_<C>(module, "ILayer")
      .TARE_CALL(getType)
      .TARE_BOTH(Name)
      .TARE_BOTH(Metadata)
      .TARE_BOTH(Input)
      .TARE_CALL(getNbInputs)
      .TARE_CALL(getNbOutputs)
      .TARE_CALL(getOutput)
      .TARE_BOTH(Precision)
      .TARE_CALL(precisionIsSet)
      .TARE_CALL(resetPrecision)
      .TARE_BOTH(OutputType)
      .TARE_CALL(outputTypeIsSet)
      .TARE_CALL(resetOutputType);
}

void bind_resize(nb::module_& module) {
  using C = IResizeLayer;
  nb::class_<C, ILayer>(module, "IResizeLayer")
      .TARE_BOTH(OutputDimensions)
      .TARE_BOTH(ResizeMode)
      .TARE_BOTH(CoordinateTransformation)
      .TARE_BOTH(NearestRounding)
      .TARE_BOTH(SelectorForSinglePixel)
      .TARE_BOTH(CubicCoeff)
      .TARE_BOTH(ExcludeOutside)
      .def("setScales",
           [](C& layer, const std::vector<float>& scales) {
             layer.setScales(scales.data(), static_cast<int32_t>(scales.size()));
           })
      .def("getScales", [](const C& layer) {
        std::vector<float> scales(layer.getScales(0, nullptr));
        layer.getScales(static_cast<int32_t>(scales.size()), scales.data());
        return scales;
      });
}

void bind_kinds_of_layer(nb::module_& module) {
  TARE_LAYER(WindowLayer, ILayer,
             .TARE_BOTH(StrideNd)
                 .TARE_BOTH(PrePadding)
                 .TARE_BOTH(PostPadding)
                 .TARE_BOTH(PaddingNd)
                 .TARE_BOTH(PaddingMode));
  TARE_LAYER(KernelLayer, WindowLayer,
             .TARE_BOTH(NbOutputMaps)
                 .TARE_BOTH(NbGroups)
                 .TARE_BOTH(KernelSizeNd)
                 .TARE_BOTH(DilationNd)
                 .TARE_BOTH(KernelWeights)
                 .TARE_BOTH(BiasWeights));
  TARE_LAYER(IConvolutionLayer, KernelLayer);
  TARE_LAYER(IDeconvolutionLayer, KernelLayer);
  TARE_LAYER(IPoolingLayer, WindowLayer,
             .TARE_BOTH(PoolingType)
                 .TARE_BOTH(WindowSizeNd)
                 .TARE_BOTH(BlendFactor)
                 .TARE_BOTH(AverageCountExcludesPadding));
  TARE_LAYER(IFullyConnectedLayer, ILayer,
             .TARE_BOTH(NbOutputChannels).TARE_BOTH(KernelWeights).TARE_BOTH(BiasWeights));
  TARE_LAYER(IMatrixMultiplyLayer, ILayer, .TARE_BOTH(Operation));
  TARE_LAYER(IActivationLayer, ILayer, .TARE_BOTH(ActivationType).TARE_BOTH(Alpha).TARE_BOTH(Beta));
  TARE_LAYER(
      IScaleLayer, ILayer,
      .TARE_BOTH(Mode).TARE_BOTH(Shift).TARE_BOTH(Scale).TARE_BOTH(Power).TARE_BOTH(ChannelAxis));
  TARE_LAYER(IElementWiseLayer, ILayer, .TARE_BOTH(Operation));
  TARE_LAYER(IUnaryLayer, ILayer, .TARE_BOTH(Operation));
  TARE_LAYER(ISoftMaxLayer, ILayer, .TARE_BOTH(Axes));
  TARE_LAYER(IReduceLayer, ILayer,
             .TARE_BOTH(Operation).TARE_BOTH(ReduceAxes).TARE_BOTH(KeepDimensions));
  TARE_LAYER(ITopKLayer, ILayer, .TARE_BOTH(Operation).TARE_BOTH(K).TARE_BOTH(ReduceAxes));
  TARE_LAYER(ILRNLayer, ILayer,
             .TARE_BOTH(WindowSize).TARE_BOTH(Alpha).TARE_BOTH(Beta).TARE_BOTH(K));
  TARE_LAYER(INormalizationLayer, ILayer,
             .TARE_BOTH(Axes).TARE_BOTH(Epsilon).TARE_BOTH(NbGroups).TARE_BOTH(ComputePrecision));
  TARE_LAYER(IConcatenationLayer, ILayer, .TARE_BOTH(Axis));
  TARE_LAYER(IShuffleLayer, ILayer,
             .TARE_BOTH(FirstTranspose)
                 .TARE_BOTH(ReshapeDimensions)
                 .TARE_BOTH(SecondTranspose)
                 .TARE_BOTH(ZeroIsPlaceholder));
  TARE_LAYER(ISliceLayer, ILayer,
             .TARE_BOTH(Start).TARE_BOTH(Size).TARE_BOTH(Stride).TARE_BOTH(Mode));
  TARE_LAYER(IPaddingLayer, ILayer, .TARE_BOTH(PrePaddingNd).TARE_BOTH(PostPaddingNd));
  TARE_LAYER(IGridSampleLayer, ILayer,
             .TARE_BOTH(InterpolationMode).TARE_BOTH(AlignCorners).TARE_BOTH(SampleMode));
  TARE_LAYER(IGatherLayer, ILayer,
             .TARE_BOTH(Mode).TARE_BOTH(GatherAxis).TARE_BOTH(NbElementWiseDims));
  TARE_LAYER(IScatterLayer, ILayer, .TARE_BOTH(Mode).TARE_BOTH(Axis));
  TARE_LAYER(IOneHotLayer, ILayer, .TARE_BOTH(Axis));
  TARE_LAYER(IConstantLayer, ILayer, .TARE_BOTH(Dimensions).TARE_BOTH(Weights));
  TARE_LAYER(ICastLayer, ILayer, .TARE_BOTH(ToType));
  TARE_LAYER(IFillLayer, ILayer,
             .TARE_BOTH(Dimensions)
                 .TARE_BOTH(Operation)
                 .TARE_BOTH(Alpha)
                 .TARE_BOTH(Beta)
                 .TARE_BOTH(ToType));
  TARE_LAYER(IEinsumLayer, ILayer, .TARE_BOTH(Equation));
  TARE_LAYER(INMSLayer, ILayer, .TARE_BOTH(BoundingBoxFormat).TARE_BOTH(TopKBoxLimit));
  TARE_LAYER(IReverseSequenceLayer, ILayer, .TARE_BOTH(BatchAxis).TARE_BOTH(SequenceAxis));
  TARE_LAYER(IQuantizeLayer, ILayer, .TARE_BOTH(Axis).TARE_BOTH(ToType));
  TARE_LAYER(IDequantizeLayer, ILayer, .TARE_BOTH(Axis).TARE_BOTH(ToType));
  TARE_LAYER(ITripLimitLayer, ILayer, .TARE_BOTH(TripLimit));
  TARE_LAYER(IIteratorLayer, ILayer, .TARE_BOTH(Axis).TARE_BOTH(Reverse));
  TARE_LAYER(ILoopOutputLayer, ILayer, .TARE_BOTH(LoopOutput).TARE_BOTH(Axis));
  TARE_LAYER(IIdentityLayer, ILayer);
  TARE_LAYER(IShapeLayer, ILayer);
  TARE_LAYER(ISelectLayer, ILayer);
  TARE_LAYER(IParametricReLULayer, ILayer);
  TARE_LAYER(INonZeroLayer, ILayer);
  TARE_LAYER(IPluginV2Layer, ILayer);
  TARE_LAYER(IRecurrenceLayer, ILayer);
  TARE_LAYER(IConditionLayer, ILayer);
  TARE_LAYER(IIfConditionalInputLayer, ILayer);
  TARE_LAYER(IIfConditionalOutputLayer, ILayer);
}

void bind_loop(nb::module_& module) {
  using C = ILoop;
  nb::class_<C>(module, "ILoop")
      .TARE_BOTH(Name)
      .TARE_CALL(addRecurrence)
      .TARE_CALL(addTripLimit)
      .TARE_CALL(addIterator)
      .TARE_CALL(addLoopOutput);
}

void bind_conditional(nb::module_& module) {
  using C = IIfConditional;
  nb::class_<C>(module, "IIfConditional")
      .TARE_BOTH(Name)
      .TARE_CALL(setCondition)
      .TARE_CALL(addInput)
      .TARE_CALL(addOutput);
}

}  // namespace

void bind_network(nb::module_& module) {
  for (const auto bind :
       {bind_tensor, bind_layer, bind_resize, bind_kinds_of_layer, bind_loop, bind_conditional})
    bind(module);
  using C = INetworkDefinition;
  using Inputs = const std::vector<ITensor*>&;
  constexpr auto kBorrowed = nb::rv_policy::reference;
  nb::class_<C>(module, "INetworkDefinition")
      .TARE_BOTH(Name)
      .TARE_CALL(hasImplicitBatchDimension)
      .TARE_CALL(getFlags)
      .TARE_CALL(addInput)
      .TARE_CALL(markOutput)
      .TARE_CALL(unmarkOutput)
      .TARE_CALL(getNbInputs)
      .TARE_CALL(getInput)
      .TARE_CALL(getNbOutputs)
      .TARE_CALL(getOutput)
      .TARE_CALL(getNbLayers)
      .TARE_CALL(getLayer)
      .TARE_CALL(addConvolutionNd)
      .TARE_CALL(addDeconvolutionNd)
      .TARE_CALL(addPoolingNd)
      .TARE_CALL(addFullyConnected)
      .TARE_CALL(addMatrixMultiply)
      .TARE_CALL(addActivation)
      .TARE_CALL(addParametricReLU)
      .TARE_CALL(addScaleNd)
      .TARE_CALL(addElementWise)
      .TARE_CALL(addUnary)
      .TARE_CALL(addSelect)
      .TARE_CALL(addIdentity)
      .TARE_CALL(addCast)
      .TARE_CALL(addSoftMax)
      .TARE_CALL(addReduce)
      .TARE_CALL(addTopK)
      .TARE_CALL(addLRN)
      .TARE_CALL(addNormalization)
      .TARE_CALL(addConstant)
      .TARE_CALL(addShape)
      .TARE_CALL(addShuffle)
      .TARE_CALL(addSlice)
      .TARE_CALL(addPaddingNd)
      .TARE_CALL(addResize)
      .TARE_CALL(addGridSample)
      .TARE_CALL(addGather)
      .TARE_CALL(addGatherV2)
      .TARE_CALL(addOneHot)
      .TARE_CALL(addScatter)
      .TARE_CALL(addFill)
      .TARE_CALL(addReverseSequence)
      .TARE_CALL(addNonZero)
      .TARE_CALL(addNMS)
      .TARE_CALL(addQuantize)
      .TARE_CALL(addDequantize)
      .TARE_CALL(addLoop)
      .TARE_CALL(addIfConditional)
      .def(
          "addConcatenation",
          [](C& network, Inputs inputs) {
            return network.addConcatenation(inputs.data(), static_cast<int32_t>(inputs.size()));
          },
          kBorrowed)
      .def(
          "addEinsum",
          [](C& network, Inputs inputs, const char* equation) {
            return network.addEinsum(inputs.data(), static_cast<int32_t>(inputs.size()), equation);
          },
          kBorrowed)
      .def(
          "addPluginV2",
          [](C& network, Inputs inputs, const Plugin& given) {
            return network.addPluginV2(inputs.data(), static_cast<int32_t>(inputs.size()),
                                       *given.plugin);
          },
          kBorrowed);
}

}  // namespace tare::tensorrt
