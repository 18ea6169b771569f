// Tensors and layers. They belong to their network, and only record what they are told: shapes and
// weights are checked when dimensions are asked for, or at the build.
#pragma once

#include "NvInferRuntime.h"

namespace nvinfer1 {

enum class LayerType : int32_t {
  kCONVOLUTION,
  kFULLY_CONNECTED,
  kACTIVATION,
  kPOOLING,
  kLRN,
  kSCALE,
  kSOFTMAX,
  kDECONVOLUTION,
  kCONCATENATION,
  kELEMENTWISE,
  kUNARY,
  kPADDING,
  kSHUFFLE,
  kREDUCE,
  kTOPK,
  kGATHER,
  kMATRIX_MULTIPLY,
  kCONSTANT,
  kIDENTITY,
  kPLUGIN_V2,
  kSLICE,
  kSHAPE,
  kPARAMETRIC_RELU,
  kRESIZE,
  kSELECT,
  kONE_HOT,
  kGRID_SAMPLE,
  kNORMALIZATION,
  kCAST,
};
enum class ActivationType : int32_t {
  kRELU,
  kSIGMOID,
  kTANH,
  kLEAKY_RELU,
  kELU,
  kSELU,
  kSOFTSIGN,
  kSOFTPLUS,
  kCLIP,
  kHARD_SIGMOID,
  kSCALED_TANH,
  kTHRESHOLDED_RELU,
  kGELU_ERF,
  kGELU_TANH,
};
enum class ElementWiseOperation : int32_t {
  kSUM,
  kPROD,
  kMAX,
  kMIN,
  kSUB,
  kDIV,
  kPOW,
  kFLOOR_DIV,
  kAND,
  kOR,
  kXOR,
  kEQUAL,
  kGREATER,
  kLESS,
};
enum class UnaryOperation : int32_t {
  kEXP,
  kLOG,
  kSQRT,
  kRECIP,
  kABS,
  kNEG,
  kSIN,
  kCOS,
  kTAN,
  kSINH,
  kCOSH,
  kASIN,
  kACOS,
  kATAN,
  kASINH,
  kACOSH,
  kATANH,
  kCEIL,
  kFLOOR,
  kERF,
  kNOT,
  kSIGN,
  kROUND,
  kISINF,
  kISNAN,
};
enum class PoolingType : int32_t { kMAX, kAVERAGE, kMAX_AVERAGE_BLEND };
enum class ScaleMode : int32_t { kUNIFORM, kCHANNEL, kELEMENTWISE };
enum class ReduceOperation : int32_t { kSUM, kPROD, kMAX, kMIN, kAVG };
enum class TopKOperation : int32_t { kMAX, kMIN };
enum class MatrixOperation : int32_t { kNONE, kTRANSPOSE, kVECTOR };
enum class PaddingMode : int32_t {
  kEXPLICIT_ROUND_DOWN,
  kEXPLICIT_ROUND_UP,
  kSAME_UPPER,
  kSAME_LOWER
};
enum class InterpolationMode : int32_t { kNEAREST, kLINEAR, kCUBIC };
using ResizeMode = InterpolationMode;
enum class ResizeCoordinateTransformation : int32_t { kALIGN_CORNERS, kASYMMETRIC, kHALF_PIXEL };
enum class ResizeRoundMode : int32_t { kHALF_UP, kHALF_DOWN, kFLOOR, kCEIL };
enum class ResizeSelector : int32_t { kFORMULA, kUPPER };
enum class SampleMode : int32_t {
  kSTRICT_BOUNDS,
  kWRAP,
  kCLAMP,
  kFILL,
  kREFLECT,
  kDEFAULT = kSTRICT_BOUNDS
};
using SliceMode = SampleMode;

struct Permutation {
  int32_t order[Dims::MAX_DIMS];
};

namespace detail {

struct LayerState;

constexpr int32_t kUsualAxis = -1;  // the third from the end, or the first
constexpr Dims kUnset = {-1, {}};
constexpr Dims kZeros = {0, {}};  // for every axis
constexpr Dims kOnes = {0, {}};
constexpr Permutation kSameOrder = {{0, 1, 2, 3, 4, 5, 6, 7}};
constexpr Weights kNoWeights = {DataType::kFLOAT, nullptr, 0};

}  // namespace detail

class TENSORRTAPI ITensor {
 public:
  virtual void setName(char const* name) = 0;
  virtual char const* getName() const = 0;
  virtual void setDimensions(Dims const& dims) = 0;  // of an input
  virtual Dims getDimensions() const = 0;            // nbDims is -1 if they cannot be worked out
  virtual void setType(DataType type) = 0;           // of an input or an output
  virtual DataType getType() const = 0;
  virtual void setAllowedFormats(TensorFormats formats) = 0;  // must include kLINEAR
  virtual bool isNetworkInput() const = 0;
  virtual bool isNetworkOutput() const = 0;
  bool setDynamicRange(float, float) const { return true; }  // activations are never int8

 protected:
  ~ITensor() = default;
};

class TENSORRTAPI ILayer {
 public:
  ILayer() = default;
  ILayer(ILayer const&) = delete;
  ILayer& operator=(ILayer const&) = delete;
  virtual ~ILayer() = default;

  LayerType getType() const noexcept;
  void setName(char const* name);
  char const* getName() const noexcept;
  int32_t getNbInputs() const noexcept;
  ITensor* getInput(int32_t index) const noexcept;
  void setInput(int32_t index, ITensor& tensor);
  int32_t getNbOutputs() const noexcept;
  ITensor* getOutput(int32_t index) const noexcept;

  void setPrecision(DataType type) noexcept;  // kFLOAT keeps the layer out of fp16
  DataType getPrecision() const noexcept;
  bool precisionIsSet() const noexcept;
  void resetPrecision() noexcept;
  void setOutputType(int32_t index, DataType type);
  DataType getOutputType(int32_t index) const;

 protected:
  void changed() noexcept;

 private:
  friend struct detail::LayerState;
  detail::LayerState* state_ = nullptr;
};

namespace detail {

class TENSORRTAPI WindowLayer : public ILayer {
  TARE_SETTING(Dims, StrideNd, kOnes)
  TARE_SETTING(Dims, PrePadding, kZeros)
  TARE_SETTING(Dims, PostPadding, kZeros)
  TARE_SETTING(PaddingMode, PaddingMode, PaddingMode::kEXPLICIT_ROUND_DOWN)

  void setPaddingNd(Dims const& padding) noexcept {
    setPrePadding(padding);
    setPostPadding(padding);
  }
  Dims getPaddingNd() const noexcept { return getPrePadding(); }
  void setPadding(DimsHW const& padding) noexcept { setPaddingNd(padding); }
  void setStride(DimsHW const& stride) noexcept { setStrideNd(stride); }
};

class TENSORRTAPI KernelLayer : public WindowLayer {
  TARE_SETTING(int32_t, NbOutputMaps, 0)
  TARE_SETTING(int32_t, NbGroups, 1)
  TARE_SETTING(Dims, KernelSizeNd, kOnes)
  TARE_SETTING(Dims, DilationNd, kOnes)
  TARE_SETTING(Weights, KernelWeights, kNoWeights)  // or input 1
  TARE_SETTING(Weights, BiasWeights, kNoWeights)    // or input 2

  void setKernelSize(DimsHW const& size) noexcept { setKernelSizeNd(size); }
  void setDilation(DimsHW const& dilation) noexcept { setDilationNd(dilation); }
};

}  // namespace detail

class TENSORRTAPI IConvolutionLayer : public detail::KernelLayer {};
class TENSORRTAPI IDeconvolutionLayer : public detail::KernelLayer {};

class TENSORRTAPI IPoolingLayer : public detail::WindowLayer {
  TARE_SETTING(PoolingType, PoolingType, PoolingType::kMAX)
  TARE_SETTING(Dims, WindowSizeNd, detail::kOnes)
  TARE_SETTING(float, BlendFactor, 0)
  TARE_SETTING(bool, AverageCountExcludesPadding, true)

  void setWindowSize(DimsHW const& size) noexcept { setWindowSizeNd(size); }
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
  TARE_SETTING(Dims, ReshapeDimensions, detail::kUnset)  // or input 1
  TARE_SETTING(Permutation, SecondTranspose, detail::kSameOrder)
  TARE_SETTING(bool, ZeroIsPlaceholder, true)
};

class TENSORRTAPI ISliceLayer : public ILayer {
  TARE_SETTING(Dims, Start, detail::kUnset)                   // or input 1
  TARE_SETTING(Dims, Size, detail::kUnset)                    // or input 2
  TARE_SETTING(Dims, Stride, detail::kUnset)                  // or input 3
  TARE_SETTING(SampleMode, Mode, SampleMode::kSTRICT_BOUNDS)  // kFILL gives input 4, or 0
};

class TENSORRTAPI IPaddingLayer : public ILayer {
  TARE_SETTING(Dims, PrePaddingNd, detail::kZeros)
  TARE_SETTING(Dims, PostPaddingNd, detail::kZeros)

  void setPrePadding(DimsHW const& padding) noexcept { setPrePaddingNd(padding); }
  void setPostPadding(DimsHW const& padding) noexcept { setPostPaddingNd(padding); }
};

class TENSORRTAPI IResizeLayer : public ILayer {
  TARE_SETTING(Dims, OutputDimensions, detail::kUnset)  // or input 1, or scales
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
    setOutputDimensions(detail::kUnset);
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
  TARE_SETTING(int32_t, GatherAxis, 0)
  TARE_SETTING(int32_t, NbElementWiseDims, 0)
};

class TENSORRTAPI IOneHotLayer : public ILayer {
  TARE_SETTING(int32_t, Axis, -1)
};

class TENSORRTAPI IConstantLayer : public ILayer {
  TARE_SETTING(Dims, Dimensions, detail::kUnset)
  TARE_SETTING(Weights, Weights, detail::kNoWeights)
};

class TENSORRTAPI ICastLayer : public ILayer {
  TARE_SETTING(DataType, ToType, DataType::kFLOAT)
};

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
