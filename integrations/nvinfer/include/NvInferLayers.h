// Tensors and layers. They belong to their network, and only record what they are told: shapes and
// weights are checked when dimensions are asked for, or at the build.
#pragma once

#include "NvInferLayerTypes.h"
#include "NvInferRuntime.h"

namespace nvinfer1 {

struct Permutation {
  int32_t order[Dims::MAX_DIMS];
};

namespace detail {

struct LayerState;

inline DimsHW height_and_width(Dims const& dims) noexcept {
  return dims.nbDims == 2 ? DimsHW(dims.d[0], dims.d[1]) : DimsHW();
}

constexpr int32_t kUsualAxis = -1;  // the third from the end, or the first
constexpr Dims64 kUnset = {-1, {}};
constexpr Permutation kSameOrder = {{0, 1, 2, 3, 4, 5, 6, 7}};
constexpr Weights kNoWeights = {DataType::kFLOAT, nullptr, 0};

}  // namespace detail

class TENSORRTAPI ITensor {
 public:
  virtual void setName(char const* name) = 0;
  virtual char const* getName() const = 0;
  virtual void setDimensions(Dims64 const& dims) = 0;  // of an input
  // nbDims is -1 if they cannot be worked out.
  Dims getDimensions() const { return detail::own(dimensions()); }
  virtual void setDimensionName(int32_t axis, char const* name) = 0;  // those of one name are equal
  virtual char const* getDimensionName(int32_t axis) const = 0;
  virtual void setType(DataType type) = 0;  // of an input or an output
  virtual DataType getType() const = 0;
  virtual void setAllowedFormats(TensorFormats formats) = 0;  // must include kLINEAR
  virtual TensorFormats getAllowedFormats() const = 0;
  virtual void setLocation(TensorLocation location) = 0;  // kHOST is only for shape tensors
  virtual TensorLocation getLocation() const = 0;
  virtual bool isNetworkInput() const = 0;
  virtual bool isNetworkOutput() const = 0;
  virtual bool isShapeTensor() const = 0;  // whether its values decide shapes
  bool isExecutionTensor() const { return !isShapeTensor(); }

  // What its eight bits cover under kINT8: the larger magnitude, on both sides of 0.
  virtual bool setDynamicRange(float low, float high) = 0;
  virtual bool dynamicRangeIsSet() const = 0;
  virtual void resetDynamicRange() = 0;
  virtual float getDynamicRangeMin() const = 0;
  virtual float getDynamicRangeMax() const = 0;

 protected:
  ~ITensor() = default;

 private:
  virtual Dims64 dimensions() const = 0;
};

class TENSORRTAPI ILayer {
 public:
  ILayer() = default;
  ILayer(ILayer const&) = delete;
  ILayer& operator=(ILayer const&) = delete;
  virtual ~ILayer() = default;

  LayerType getType() const noexcept {
    return static_cast<LayerType>(type_number(NV_TENSORRT_MAJOR));
  }
  void setName(char const* name);
  char const* getName() const noexcept;
  void setMetadata(char const* text);
  char const* getMetadata() const noexcept;
  int32_t getNbInputs() const noexcept;
  ITensor* getInput(int32_t index) const noexcept;
  void setInput(int32_t index, ITensor& tensor);
  int32_t getNbOutputs() const noexcept;
  ITensor* getOutput(int32_t index) const noexcept;

  void setPrecision(DataType type) noexcept;  // keeps the layer out of any that is lower
  DataType getPrecision() const noexcept;
  bool precisionIsSet() const noexcept;
  void resetPrecision() noexcept;
  // Converts on a layer that is there to choose a type. On another it is as setPrecision().
  void setOutputType(int32_t index, DataType type);
  DataType getOutputType(int32_t index) const;
  bool outputTypeIsSet(int32_t index) const noexcept;
  void resetOutputType(int32_t index);

 protected:
  void changed() noexcept;

 private:
  friend struct detail::LayerState;
  int32_t type_number(int32_t major_version) const noexcept;
  detail::LayerState* state_ = nullptr;
};

namespace detail {

class TENSORRTAPI WindowLayer : public ILayer {
  TARE_DIMS_SETTING(StrideNd, kUnset)
  TARE_DIMS_SETTING(PrePadding, kUnset)
  TARE_DIMS_SETTING(PostPadding, kUnset)
  TARE_SETTING(PaddingMode, PaddingMode, PaddingMode::kEXPLICIT_ROUND_DOWN)

  void setPaddingNd(Dims const& padding) noexcept {
    setPrePadding(padding);
    setPostPadding(padding);
  }
  Dims getPaddingNd() const noexcept { return getPrePadding(); }
  void setPadding(DimsHW const& padding) noexcept { setPaddingNd(padding); }
  void setStride(DimsHW const& stride) noexcept { setStrideNd(stride); }
  DimsHW getPadding() const noexcept { return height_and_width(getPaddingNd()); }
  DimsHW getStride() const noexcept { return height_and_width(getStrideNd()); }
};

class TENSORRTAPI KernelLayer : public WindowLayer {
  TARE_SETTING(int32_t, NbOutputMaps, 0)
  TARE_SETTING(int32_t, NbGroups, 1)
  TARE_DIMS_SETTING(KernelSizeNd, kUnset)
  TARE_DIMS_SETTING(DilationNd, kUnset)
  TARE_SETTING(Weights, KernelWeights, kNoWeights)  // or input 1
  TARE_SETTING(Weights, BiasWeights, kNoWeights)    // or input 2

  void setKernelSize(DimsHW const& size) noexcept { setKernelSizeNd(size); }
  void setDilation(DimsHW const& dilation) noexcept { setDilationNd(dilation); }
  DimsHW getKernelSize() const noexcept { return height_and_width(getKernelSizeNd()); }
  DimsHW getDilation() const noexcept { return height_and_width(getDilationNd()); }
};

}  // namespace detail

class TENSORRTAPI IConvolutionLayer : public detail::KernelLayer {};
class TENSORRTAPI IDeconvolutionLayer : public detail::KernelLayer {};

class TENSORRTAPI IPoolingLayer : public detail::WindowLayer {
  TARE_SETTING(PoolingType, PoolingType, PoolingType::kMAX)
  TARE_DIMS_SETTING(WindowSizeNd, detail::kUnset)
  TARE_SETTING(float, BlendFactor, 0)
  TARE_SETTING(bool, AverageCountExcludesPadding, true)

  void setWindowSize(DimsHW const& size) noexcept { setWindowSizeNd(size); }
  DimsHW getWindowSize() const noexcept { return detail::height_and_width(getWindowSizeNd()); }
};

// Flattens exactly the last three dimensions. All before them are rows.
class TENSORRTAPI IFullyConnectedLayer : public ILayer {
  TARE_SETTING(int32_t, NbOutputChannels, 0)
  TARE_SETTING(Weights, KernelWeights, detail::kNoWeights)
  TARE_SETTING(Weights, BiasWeights, detail::kNoWeights)
};

class TENSORRTAPI IMatrixMultiplyLayer : public ILayer {
 public:
  void setOperation(int32_t index, MatrixOperation operation) noexcept {
    (index == 0 ? first_ : second_) = operation;
    changed();
  }
  MatrixOperation getOperation(int32_t index) const noexcept {
    return index == 0 ? first_ : second_;
  }

 private:
  MatrixOperation first_ = MatrixOperation::kNONE;
  MatrixOperation second_ = MatrixOperation::kNONE;
};

class TENSORRTAPI IActivationLayer : public ILayer {
  TARE_SETTING(ActivationType, ActivationType, ActivationType::kRELU)
  TARE_SETTING(float, Alpha, 0)
  TARE_SETTING(float, Beta, 0)
};

class TENSORRTAPI IScaleLayer : public ILayer {
  TARE_SETTING(ScaleMode, Mode, ScaleMode::kUNIFORM)
  TARE_SETTING(Weights, Shift, detail::kNoWeights)
  TARE_SETTING(Weights, Scale, detail::kNoWeights)
  TARE_SETTING(Weights, Power, detail::kNoWeights)
  TARE_SETTING(int32_t, ChannelAxis, detail::kUsualAxis)
};

class TENSORRTAPI IElementWiseLayer : public ILayer {
  TARE_SETTING(ElementWiseOperation, Operation, ElementWiseOperation::kSUM)
};

class TENSORRTAPI IUnaryLayer : public ILayer {
  TARE_SETTING(UnaryOperation, Operation, UnaryOperation::kEXP)
};

class TENSORRTAPI ISoftMaxLayer : public ILayer {
  TARE_SETTING(uint32_t, Axes, 0)  // one bit; none: the usual axis
};

class TENSORRTAPI IReduceLayer : public ILayer {
  TARE_SETTING(ReduceOperation, Operation, ReduceOperation::kSUM)
  TARE_SETTING(uint32_t, ReduceAxes, 0)
  TARE_SETTING(bool, KeepDimensions, false)
};

class TENSORRTAPI ITopKLayer : public ILayer {
  TARE_SETTING(TopKOperation, Operation, TopKOperation::kMAX)
  TARE_SETTING(int32_t, K, 1)
  TARE_SETTING(uint32_t, ReduceAxes, 0)
};

class TENSORRTAPI ILRNLayer : public ILayer {
  TARE_SETTING(int32_t, WindowSize, 1)
  TARE_SETTING(float, Alpha, 0)
  TARE_SETTING(float, Beta, 0)
  TARE_SETTING(float, K, 1)
};

class TENSORRTAPI INormalizationLayer : public ILayer {
  TARE_SETTING(uint32_t, Axes, 0)
  TARE_SETTING(float, Epsilon, 1e-5F)
  TARE_SETTING(int32_t, NbGroups, 1)
  TARE_SETTING(DataType, ComputePrecision, DataType::kFLOAT)  // it is always that
};

class TENSORRTAPI IConcatenationLayer : public ILayer {
  TARE_SETTING(int32_t, Axis, detail::kUsualAxis)
};

class TENSORRTAPI IShuffleLayer : public ILayer {
  TARE_SETTING(Permutation, FirstTranspose, detail::kSameOrder)
  TARE_DIMS_SETTING(ReshapeDimensions, detail::kUnset)  // or input 1
  TARE_SETTING(Permutation, SecondTranspose, detail::kSameOrder)
  TARE_SETTING(bool, ZeroIsPlaceholder, true)
};

class TENSORRTAPI ISliceLayer : public ILayer {
  TARE_DIMS_SETTING(Start, detail::kUnset)                    // or input 1
  TARE_DIMS_SETTING(Size, detail::kUnset)                     // or input 2
  TARE_DIMS_SETTING(Stride, detail::kUnset)                   // or input 3
  TARE_SETTING(SampleMode, Mode, SampleMode::kSTRICT_BOUNDS)  // kFILL gives input 4, or 0
};

class TENSORRTAPI IPaddingLayer : public ILayer {
  TARE_DIMS_SETTING(PrePaddingNd, detail::kUnset)
  TARE_DIMS_SETTING(PostPaddingNd, detail::kUnset)

  void setPrePadding(DimsHW const& padding) noexcept { setPrePaddingNd(padding); }
  void setPostPadding(DimsHW const& padding) noexcept { setPostPaddingNd(padding); }
};

class TENSORRTAPI IResizeLayer : public ILayer {
  TARE_DIMS_SETTING(OutputDimensions, detail::kUnset)  // or input 1, or scales
  TARE_SETTING(InterpolationMode, ResizeMode, InterpolationMode::kNEAREST)
  TARE_SETTING(ResizeCoordinateTransformation, CoordinateTransformation,
               ResizeCoordinateTransformation::kASYMMETRIC)
  TARE_SETTING(ResizeRoundMode, NearestRounding, ResizeRoundMode::kFLOOR)
  TARE_SETTING(ResizeSelector, SelectorForSinglePixel, ResizeSelector::kFORMULA)
  TARE_SETTING(float, CubicCoeff, -0.75F)
  TARE_SETTING(bool, ExcludeOutside, false)

  void setAlignCorners(bool align) noexcept {
    setCoordinateTransformation(align ? ResizeCoordinateTransformation::kALIGN_CORNERS
                                      : ResizeCoordinateTransformation::kASYMMETRIC);
  }
  void setScales(float const* scales, int32_t count) noexcept {
    count_ = count;
    for (int32_t i = 0; i < count && i < Dims::MAX_DIMS; ++i) scales_[i] = scales[i];
    setOutputDimensions(detail::own(detail::kUnset));
  }
  // Gives how many there are.
  int32_t getScales(int32_t room, float* scales) const noexcept {
    for (int32_t i = 0; i < room && i < count_ && i < Dims::MAX_DIMS; ++i) scales[i] = scales_[i];
    return count_;
  }

 private:
  float scales_[Dims::MAX_DIMS] = {};
  int32_t count_ = 0;
};

class TENSORRTAPI IGridSampleLayer : public ILayer {
  TARE_SETTING(InterpolationMode, InterpolationMode, InterpolationMode::kLINEAR)
  TARE_SETTING(bool, AlignCorners, false)
  TARE_SETTING(SampleMode, SampleMode, SampleMode::kFILL)
};

class TENSORRTAPI IGatherLayer : public ILayer {
  TARE_SETTING(GatherMode, Mode, GatherMode::kDEFAULT)
  TARE_SETTING(int32_t, GatherAxis, 0)
  TARE_SETTING(int32_t, NbElementWiseDims, 0)
};

class TENSORRTAPI IOneHotLayer : public ILayer {
  TARE_SETTING(int32_t, Axis, -1)
};

class TENSORRTAPI IConstantLayer : public ILayer {
  TARE_DIMS_SETTING(Dimensions, detail::kUnset)
  TARE_SETTING(Weights, Weights, detail::kNoWeights)
};

class TENSORRTAPI ICastLayer : public ILayer {
  TARE_SETTING(DataType, ToType, DataType::kFLOAT)
};

class TENSORRTAPI IScatterLayer : public ILayer {
  TARE_SETTING(ScatterMode, Mode, ScatterMode::kELEMENT)
  TARE_SETTING(int32_t, Axis, 0)
};

// kLINSPACE starts at alpha, in steps of beta. Random values are from alpha to beta, or have that
// mean and deviation.
class TENSORRTAPI IFillLayer : public ILayer {
  TARE_DIMS_SETTING(Dimensions, detail::kUnset)  // or input 0
  TARE_SETTING(FillOperation, Operation, FillOperation::kLINSPACE)
  TARE_SETTING(double, Alpha, 0)  // or input 1
  TARE_SETTING(double, Beta, 1)   // or input 2
  TARE_SETTING(DataType, ToType, DataType::kFLOAT)
};

class TENSORRTAPI IEinsumLayer : public ILayer {
 public:
  bool setEquation(char const* equation);
  char const* getEquation() const noexcept;
};

// Inputs 3 and 4 are the thresholds of overlap and of score.
class TENSORRTAPI INMSLayer : public ILayer {
  TARE_SETTING(BoundingBoxFormat, BoundingBoxFormat, BoundingBoxFormat::kCORNER_PAIRS)
  TARE_SETTING(int32_t, TopKBoxLimit, 5000)
};

class TENSORRTAPI IReverseSequenceLayer : public ILayer {
  TARE_SETTING(int32_t, BatchAxis, 1)
  TARE_SETTING(int32_t, SequenceAxis, 0)
};

// Input 1 of these two is the scale, and input 2 the zero point.
class TENSORRTAPI IQuantizeLayer : public ILayer {
  TARE_SETTING(int32_t, Axis, -1)
  TARE_SETTING(DataType, ToType, DataType::kINT8)
};

class TENSORRTAPI IDequantizeLayer : public ILayer {
  TARE_SETTING(int32_t, Axis, -1)
  TARE_SETTING(DataType, ToType, DataType::kFLOAT)
};

class TENSORRTAPI INonZeroLayer : public ILayer {};
class TENSORRTAPI IIdentityLayer : public ILayer {};
class TENSORRTAPI IShapeLayer : public ILayer {};
class TENSORRTAPI ISelectLayer : public ILayer {};
class TENSORRTAPI IParametricReLULayer : public ILayer {};

class TENSORRTAPI IPluginV2Layer : public ILayer {
 public:
  explicit IPluginV2Layer(IPluginV2& copy) : plugin_(copy) {}
  ~IPluginV2Layer() override { plugin_.destroy(); }
  IPluginV2& getPlugin() const noexcept { return plugin_; }

 private:
  IPluginV2& plugin_;
};

}  // namespace nvinfer1
