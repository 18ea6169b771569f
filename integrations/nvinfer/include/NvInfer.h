// Defining and building networks with TensorRT's C++ API, on tare. See docs/migration.md.
#pragma once

#include "NvInferLoops.h"

namespace nvinfer1 {

enum class NetworkDefinitionCreationFlag : int32_t {
  kEXPLICIT_BATCH = 0,
  kEXPLICIT_PRECISION = TARE_IN_8_OR_10(1, 30),
  kSTRONGLY_TYPED = TARE_IN_8_OR_10(2, 1),
};
using NetworkDefinitionCreationFlags = uint32_t;
// docs/migration.md says which change the engine, and which draw a warning or fail the build.
enum class BuilderFlag : int32_t {
  kFP16,
  kINT8,
  kDEBUG,
  kGPU_FALLBACK,
  kSTRICT_TYPES = TARE_IN_8_OR_10(4, 30),
  kREFIT = TARE_IN_8_OR_10(5, 4),
  kDISABLE_TIMING_CACHE,
  kTF32,
  kSPARSE_WEIGHTS,
  kSAFETY_SCOPE,
  kOBEY_PRECISION_CONSTRAINTS,
  kPREFER_PRECISION_CONSTRAINTS,
  kDIRECT_IO,
  kREJECT_EMPTY_ALGORITHMS,
  kENABLE_TACTIC_HEURISTIC = TARE_IN_8_OR_10(14, 31),
  kVERSION_COMPATIBLE = TARE_IN_8_OR_10(15, 13),
  kEXCLUDE_LEAN_RUNTIME,
  kFP8,
  kERROR_ON_TIMING_CACHE_MISS,
  kBF16,
  kDISABLE_COMPILATION_CACHE,
  kSTRIP_PLAN,
  kREFIT_IDENTICAL,
  kWEIGHT_STREAMING,
};
using BuilderFlags = uint32_t;
enum class PreviewFeature : int32_t {
  kFASTER_DYNAMIC_SHAPES_0805 = TARE_IN_8_OR_10(0, 30),
  kDISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805,
  kPROFILE_SHARING_0806 = TARE_IN_8_OR_10(2, 0),
};
enum class MemoryPoolType : int32_t {
  kWORKSPACE,
  kDLA_MANAGED_SRAM,
  kDLA_LOCAL_DRAM,
  kDLA_GLOBAL_DRAM,
  kTACTIC_DRAM,
  kTACTIC_SHARED_MEMORY,
};
enum class DeviceType : int32_t { kGPU, kDLA };
enum class CalibrationAlgoType : int32_t {
  kLEGACY_CALIBRATION,
  kENTROPY_CALIBRATION,
  kENTROPY_CALIBRATION_2,
  kMINMAX_CALIBRATION,
};

// Batches may be in the GPU's memory or the host's. Each is copied before the next is asked for.
class TENSORRTAPI IInt8Calibrator {
 public:
  virtual int32_t getBatchSize() const = 0;
  virtual bool getBatch(void* bindings[], char const* names[], int32_t count) = 0;
  virtual void const* readCalibrationCache(size_t& size) = 0;
  virtual void writeCalibrationCache(void const* data, size_t size) = 0;
  virtual CalibrationAlgoType getAlgorithm() { return CalibrationAlgoType::kENTROPY_CALIBRATION_2; }
  virtual ~IInt8Calibrator() = default;
};
class TENSORRTAPI IInt8EntropyCalibrator2 : public IInt8Calibrator {};
class TENSORRTAPI IInt8EntropyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kENTROPY_CALIBRATION; }
};
class TENSORRTAPI IInt8MinMaxCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kMINMAX_CALIBRATION; }
};
// It clips at tare's own percentile, with a warning, and has no use for the last four.
class TENSORRTAPI IInt8LegacyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kLEGACY_CALIBRATION; }
  virtual double getQuantile() const = 0;
  virtual double getRegressionCutoff() const = 0;
  virtual void const* readHistogramCache(size_t& size) = 0;
  virtual void writeHistogramCache(void const* data, size_t size) = 0;
};

// False from stepComplete() fails the build when its present stage has ended.
class TENSORRTAPI IProgressMonitor {
 public:
  virtual void phaseStart(char const* phase, char const* parent, int32_t steps) = 0;
  virtual bool stepComplete(char const* phase, int32_t step) = 0;
  virtual void phaseFinish(char const* phase) = 0;
  virtual ~IProgressMonitor() = default;
};

class TENSORRTAPI INetworkDefinition : public detail::Owned {
 public:
  virtual void setName(char const* name) = 0;
  virtual char const* getName() const = 0;
  virtual bool hasImplicitBatchDimension() const = 0;
  virtual NetworkDefinitionCreationFlags getFlags() const = 0;
  bool getFlag(NetworkDefinitionCreationFlag flag) const {
    return (getFlags() >> static_cast<int32_t>(flag) & 1U) != 0;
  }

  virtual ITensor* addInput(char const* name, DataType type, Dims64 const& dims) = 0;
  virtual void markOutput(ITensor& tensor) = 0;
  virtual void unmarkOutput(ITensor& tensor) = 0;
  virtual int32_t getNbInputs() const = 0;
  virtual ITensor* getInput(int32_t index) const = 0;
  virtual int32_t getNbOutputs() const = 0;
  virtual ITensor* getOutput(int32_t index) const = 0;
  virtual int32_t getNbLayers() const = 0;
  virtual ILayer* getLayer(int32_t index) const = 0;

  IConvolutionLayer* addConvolutionNd(ITensor& x, int32_t maps, Dims64 const& size, Weights kernel,
                                      Weights bias);
  IDeconvolutionLayer* addDeconvolutionNd(ITensor& x, int32_t maps, Dims64 const& size,
                                          Weights kernel, Weights bias);
  IPoolingLayer* addPoolingNd(ITensor& x, PoolingType type, Dims64 const& size);
  IFullyConnectedLayer* addFullyConnected(ITensor& x, int32_t outputs, Weights kernel,
                                          Weights bias);
  IMatrixMultiplyLayer* addMatrixMultiply(ITensor& a, MatrixOperation on_a, ITensor& b,
                                          MatrixOperation on_b);

  IActivationLayer* addActivation(ITensor& x, ActivationType type);
  IParametricReLULayer* addParametricReLU(ITensor& x, ITensor& slopes);
  IScaleLayer* addScaleNd(ITensor& x, ScaleMode mode, Weights shift, Weights scale, Weights power,
                          int32_t channel_axis);
  IElementWiseLayer* addElementWise(ITensor& a, ITensor& b, ElementWiseOperation operation);
  IUnaryLayer* addUnary(ITensor& x, UnaryOperation operation);
  ISelectLayer* addSelect(ITensor& condition, ITensor& then, ITensor& otherwise);
  IIdentityLayer* addIdentity(ITensor& x);
  ICastLayer* addCast(ITensor& x, DataType type);

  ISoftMaxLayer* addSoftMax(ITensor& x);
  IReduceLayer* addReduce(ITensor& x, ReduceOperation operation, uint32_t axes, bool keep);
  ITopKLayer* addTopK(ITensor& x, TopKOperation operation, int32_t k, uint32_t axes);
  ILRNLayer* addLRN(ITensor& x, int32_t window, float alpha, float beta, float k);
  INormalizationLayer* addNormalization(ITensor& x, ITensor& scale, ITensor& bias, uint32_t axes);

  IConstantLayer* addConstant(Dims64 const& dims, Weights weights);
  IShapeLayer* addShape(ITensor& x);
  IConcatenationLayer* addConcatenation(ITensor* const* inputs, int32_t count);
  IShuffleLayer* addShuffle(ITensor& x);
  ISliceLayer* addSlice(ITensor& x, Dims64 const& start, Dims64 const& size, Dims64 const& stride);
  IPaddingLayer* addPaddingNd(ITensor& x, Dims64 const& before, Dims64 const& after);
  IResizeLayer* addResize(ITensor& x);
  IGridSampleLayer* addGridSample(ITensor& x, ITensor& grid);
  IGatherLayer* addGather(ITensor& data, ITensor& indices, int32_t axis);
  IOneHotLayer* addOneHot(ITensor& indices, ITensor& values, ITensor& depth, int32_t axis);

  IGatherLayer* addGatherV2(ITensor& data, ITensor& indices, GatherMode mode);
  IScatterLayer* addScatter(ITensor& data, ITensor& indices, ITensor& updates, ScatterMode mode);
  IFillLayer* addFill(Dims64 const& dims, FillOperation operation,
                      DataType type = DataType::kFLOAT);
  IReverseSequenceLayer* addReverseSequence(ITensor& x, ITensor& lengths);
  INonZeroLayer* addNonZero(ITensor& x);
  INMSLayer* addNMS(ITensor& boxes, ITensor& scores, ITensor& most_of_a_class);
  IEinsumLayer* addEinsum(ITensor* const* inputs, int32_t count, char const* equation);
  IQuantizeLayer* addQuantize(ITensor& x, ITensor& scale, DataType type = DataType::kINT8);
  IDequantizeLayer* addDequantize(ITensor& x, ITensor& scale, DataType type = DataType::kFLOAT);

  ILoop* addLoop();
  IIfConditional* addIfConditional();
  IRNNv2Layer* addRNNv2(ITensor& x, int32_t layers, int32_t hidden, int32_t most_steps,
                        RNNOperation operation);

  // The network keeps a clone.
  IPluginV2Layer* addPluginV2(ITensor* const* inputs, int32_t count, IPluginV2& plugin);

  IConvolutionLayer* addConvolution(ITensor& x, int32_t maps, DimsHW const& size, Weights kernel,
                                    Weights bias) {
    return addConvolutionNd(x, maps, size, kernel, bias);
  }
  IDeconvolutionLayer* addDeconvolution(ITensor& x, int32_t maps, DimsHW const& size,
                                        Weights kernel, Weights bias) {
    return addDeconvolutionNd(x, maps, size, kernel, bias);
  }
  IPoolingLayer* addPooling(ITensor& x, PoolingType type, DimsHW const& size) {
    return addPoolingNd(x, type, size);
  }
  IScaleLayer* addScale(ITensor& x, ScaleMode mode, Weights shift, Weights scale, Weights power) {
    return addScaleNd(x, mode, shift, scale, power, detail::kUsualAxis);
  }
  IPaddingLayer* addPadding(ITensor& x, DimsHW const& before, DimsHW const& after) {
    return addPaddingNd(x, before, after);
  }
};

// It belongs to its builder.
class TENSORRTAPI IOptimizationProfile {
 public:
  virtual bool setDimensions(char const* input, OptProfileSelector which, Dims64 const& dims) = 0;
  Dims getDimensions(char const* input, OptProfileSelector which) const {
    return detail::own(dimensions(input, which));
  }
  // Of a shape tensor: at most seven, and none negative.
  virtual bool setShapeValues(char const* input, OptProfileSelector which, int32_t const* values,
                              int32_t count) = 0;
  virtual int32_t getNbShapeValues(char const* input) const = 0;
  virtual int32_t const* getShapeValues(char const* input, OptProfileSelector which) const = 0;
  virtual bool isValid() const = 0;

 protected:
  ~IOptimizationProfile() = default;

 private:
  virtual Dims64 dimensions(char const* input, OptProfileSelector which) const = 0;
};

// The text of tare's tuning cache. A build that has one times its kernels on the GPU.
class TENSORRTAPI ITimingCache : public detail::Owned {
 public:
  virtual IHostMemory* serialize() const = 0;
  virtual bool combine(ITimingCache const& other, bool ignore_mismatch) = 0;
  virtual bool reset() = 0;
};

class TENSORRTAPI IBuilderConfig : public detail::Owned {
  static void changed() noexcept {}

  TARE_SETTING(BuilderFlags, Flags, 0)
  // A limit on one layer's scratch, never a budget: that is $TARE_BUDGET.
  TARE_SETTING(size_t, MaxWorkspaceSize, SIZE_MAX)
  TARE_SETTING(DeviceType, DefaultDeviceType, DeviceType::kGPU)  // kDLA fails the build
  TARE_SETTING(EngineCapability, EngineCapability, EngineCapability::kSTANDARD)  // so do the others
  TARE_SETTING(HardwareCompatibilityLevel, HardwareCompatibilityLevel,
               HardwareCompatibilityLevel::kNONE)
  TARE_SETTING(IInt8Calibrator*, Int8Calibrator, nullptr)
  TARE_SETTING(IProgressMonitor*, ProgressMonitor, nullptr)
  // These steer parts of TensorRT that tare does not have.
  TARE_SETTING(int32_t, DLACore, -1)
  TARE_SETTING(int32_t, AvgTimingIterations, 1)
  TARE_SETTING(int32_t, MinTimingIterations, 1)
  TARE_SETTING(int32_t, BuilderOptimizationLevel, 3)
  TARE_SETTING(int32_t, MaxAuxStreams, 0)
  TARE_SETTING(TacticSources, TacticSources, 0)
  TARE_SETTING(ProfilingVerbosity, ProfilingVerbosity, ProfilingVerbosity::kDETAILED)
  TARE_SETTING(cudaStream_t, ProfileStream, nullptr)

  void setFlag(BuilderFlag flag) noexcept { setFlags(getFlags() | bit_of(flag)); }
  void clearFlag(BuilderFlag flag) noexcept { setFlags(getFlags() & ~bit_of(flag)); }
  bool getFlag(BuilderFlag flag) const noexcept { return (getFlags() & bit_of(flag)) != 0; }
  void setMemoryPoolLimit(MemoryPoolType pool, size_t bytes) noexcept {
    if (pool == MemoryPoolType::kWORKSPACE) setMaxWorkspaceSize(bytes);
  }
  size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept {
    return pool == MemoryPoolType::kWORKSPACE ? getMaxWorkspaceSize() : SIZE_MAX;
  }

  void setPreviewFeature(PreviewFeature feature, bool on) noexcept {
    previews_ = on ? previews_ | bit_of(feature) : previews_ & ~bit_of(feature);
  }
  bool getPreviewFeature(PreviewFeature feature) const noexcept {
    return (previews_ & bit_of(feature)) != 0;
  }

  // A layer on kDLA fails the build, unless kGPU_FALLBACK is set.
  virtual void setDeviceType(ILayer const* layer, DeviceType type) = 0;
  virtual DeviceType getDeviceType(ILayer const* layer) const = 0;
  virtual bool isDeviceTypeSet(ILayer const* layer) const = 0;
  virtual void resetDeviceType(ILayer const* layer) = 0;
  bool canRunOnDLA(ILayer const*) const noexcept { return false; }

  // A batch has its kOPT shapes, or else the first profile's.
  bool setCalibrationProfile(IOptimizationProfile const* profile) noexcept {
    calibration_profile_ = profile;
    return profile == nullptr || profile->isValid();
  }
  IOptimizationProfile const* getCalibrationProfile() const noexcept {
    return calibration_profile_;
  }
  virtual int32_t addOptimizationProfile(IOptimizationProfile const* profile) = 0;
  virtual int32_t getNbOptimizationProfiles() const = 0;

  virtual ITimingCache* createTimingCache(void const* blob, size_t size) const = 0;
  virtual bool setTimingCache(ITimingCache const& cache, bool ignore_mismatch) = 0;
  virtual ITimingCache const* getTimingCache() const = 0;

 private:
  template <class Flag>
  static uint32_t bit_of(Flag flag) noexcept {
    return 1U << static_cast<int32_t>(flag);
  }

  uint32_t previews_ = 0;
  IOptimizationProfile const* calibration_profile_ = nullptr;
};

class TENSORRTAPI IBuilder : public detail::Owned {
  static void changed() noexcept {}

  TARE_SETTING(int32_t, MaxBatchSize, 1)  // of a network with an implicit batch

  virtual INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) = 0;
  virtual INetworkDefinition* createNetwork() = 0;  // with an implicit batch
  virtual IBuilderConfig* createBuilderConfig() = 0;
  virtual IOptimizationProfile* createOptimizationProfile() = 0;

  virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network,
                                              IBuilderConfig& config) = 0;
  virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network,
                                             IBuilderConfig& config) = 0;

  // Whether its layers can be translated. A build may still fail, as for its budget.
  virtual bool isNetworkSupported(INetworkDefinition const& network,
                                  IBuilderConfig const& config) const = 0;

  virtual ILogger* getLogger() const = 0;
  IPluginRegistry& getPluginRegistry() const { return detail::plugin_registry(); }
  // Of $TARE_TARGET, or else of this machine.
  virtual bool platformHasFastFp16() const = 0;
  virtual bool platformHasFastInt8() const = 0;
  virtual bool platformHasTf32() const = 0;
  int32_t getNbDLACores() const { return 0; }
  int32_t getMaxDLABatchSize() const { return 0; }
  bool setMaxThreads(int32_t) const { return false; }  // tare chooses how many
};

namespace detail {
TENSORRTAPI IBuilder* create_builder(ILogger& logger, int32_t major_version) noexcept;
}

inline IBuilder* createInferBuilder(ILogger& logger) noexcept {
  return detail::create_builder(logger, NV_TENSORRT_MAJOR);
}

}  // namespace nvinfer1
