// Defining and building networks with TensorRT's C++ API, on tare. See docs/migration.md.
#pragma once

#include "NvInferLayers.h"

namespace nvinfer1 {

enum class NetworkDefinitionCreationFlag : int32_t { kEXPLICIT_BATCH, kSTRONGLY_TYPED };
using NetworkDefinitionCreationFlags = uint32_t;
// kFP16 and kINT8 change the engine, kREFIT draws a warning, and the rest are met or mean nothing.
enum class BuilderFlag : int32_t {
  kFP16,
  kINT8,
  kDEBUG,
  kGPU_FALLBACK,
  kSTRICT_TYPES,
  kREFIT,
  kDISABLE_TIMING_CACHE,
  kTF32,
  kSPARSE_WEIGHTS,
  kOBEY_PRECISION_CONSTRAINTS,
  kPREFER_PRECISION_CONSTRAINTS,
  kDIRECT_IO,
  kREJECT_EMPTY_ALGORITHMS,
  kENABLE_TACTIC_HEURISTIC,
  kVERSION_COMPATIBLE,
  kEXCLUDE_LEAN_RUNTIME,
  kFP8,
  kBF16,
};
using BuilderFlags = uint32_t;
enum class MemoryPoolType : int32_t {
  kWORKSPACE,
  kDLA_MANAGED_SRAM,
  kDLA_LOCAL_DRAM,
  kDLA_GLOBAL_DRAM,
  kTACTIC_DRAM,
  kTACTIC_SHARED_MEMORY,
};
enum class DeviceType : int32_t { kGPU, kDLA };
enum class TacticSource : int32_t {
  kCUBLAS,
  kCUBLAS_LT,
  kCUDNN,
  kEDGE_MASK_CONVOLUTIONS,
  kJIT_CONVOLUTIONS
};
using TacticSources = uint32_t;
enum class CalibrationAlgoType : int32_t {
  kLEGACY_CALIBRATION,
  kENTROPY_CALIBRATION,
  kENTROPY_CALIBRATION_2,
  kMINMAX_CALIBRATION,
};

// Never called: kINT8 quantises only weights, which takes no calibration.
class TENSORRTAPI IInt8Calibrator {
 public:
  virtual int32_t getBatchSize() const = 0;
  virtual bool getBatch(void* bindings[], char const* names[], int32_t count) = 0;
  virtual void const* readCalibrationCache(size_t& size) = 0;
  virtual void writeCalibrationCache(void const* data, size_t size) = 0;
  virtual CalibrationAlgoType getAlgorithm() { return CalibrationAlgoType::kENTROPY_CALIBRATION_2; }
  virtual ~IInt8Calibrator() = default;
};
class TENSORRTAPI IInt8EntropyCalibrator : public IInt8Calibrator {};
class TENSORRTAPI IInt8EntropyCalibrator2 : public IInt8Calibrator {};
class TENSORRTAPI IInt8MinMaxCalibrator : public IInt8Calibrator {};

class TENSORRTAPI INetworkDefinition : public detail::Owned {
 public:
  virtual void setName(char const* name) = 0;
  virtual char const* getName() const = 0;
  virtual bool hasImplicitBatchDimension() const = 0;

  virtual ITensor* addInput(char const* name, DataType type, Dims const& dims) = 0;
  virtual void markOutput(ITensor& tensor) = 0;
  virtual void unmarkOutput(ITensor& tensor) = 0;
  virtual int32_t getNbInputs() const = 0;
  virtual ITensor* getInput(int32_t index) const = 0;
  virtual int32_t getNbOutputs() const = 0;
  virtual ITensor* getOutput(int32_t index) const = 0;
  virtual int32_t getNbLayers() const = 0;  // those of a parsed model are not among them
  virtual ILayer* getLayer(int32_t index) const = 0;

  IConvolutionLayer* addConvolutionNd(ITensor& x, int32_t maps, Dims const& size, Weights kernel,
                                      Weights bias);
  IDeconvolutionLayer* addDeconvolutionNd(ITensor& x, int32_t maps, Dims const& size,
                                          Weights kernel, Weights bias);
  IPoolingLayer* addPoolingNd(ITensor& x, PoolingType type, Dims const& size);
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

  IConstantLayer* addConstant(Dims const& dims, Weights weights);
  IShapeLayer* addShape(ITensor& x);
  IConcatenationLayer* addConcatenation(ITensor* const* inputs, int32_t count);
  IShuffleLayer* addShuffle(ITensor& x);
  ISliceLayer* addSlice(ITensor& x, Dims const& start, Dims const& size, Dims const& stride);
  IPaddingLayer* addPaddingNd(ITensor& x, Dims const& before, Dims const& after);
  IResizeLayer* addResize(ITensor& x);
  IGridSampleLayer* addGridSample(ITensor& x, ITensor& grid);
  IGatherLayer* addGather(ITensor& data, ITensor& indices, int32_t axis);
  IOneHotLayer* addOneHot(ITensor& indices, ITensor& values, ITensor& depth, int32_t axis);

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
  virtual bool setDimensions(char const* input, OptProfileSelector which, Dims const& dims) = 0;
  virtual Dims getDimensions(char const* input, OptProfileSelector which) const = 0;
  virtual bool isValid() const = 0;

 protected:
  ~IOptimizationProfile() = default;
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
  // These steer parts of TensorRT that tare does not have.
  TARE_SETTING(IInt8Calibrator*, Int8Calibrator, nullptr)
  TARE_SETTING(IOptimizationProfile const*, CalibrationProfile, nullptr)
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

  virtual int32_t addOptimizationProfile(IOptimizationProfile const* profile) = 0;
  virtual int32_t getNbOptimizationProfiles() const = 0;

  virtual ITimingCache* createTimingCache(void const* blob, size_t size) const = 0;
  virtual bool setTimingCache(ITimingCache const& cache, bool ignore_mismatch) = 0;
  virtual ITimingCache const* getTimingCache() const = 0;

 private:
  static BuilderFlags bit_of(BuilderFlag flag) noexcept { return 1U << static_cast<int32_t>(flag); }
};

class TENSORRTAPI IBuilder : public detail::Owned {
  static void changed() noexcept {}

  TARE_SETTING(int32_t, MaxBatchSize, 1)  // of a network with an implicit batch

  INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) {
    return create_network(flags == 0 && NV_TENSORRT_MAJOR < 10);
  }
  INetworkDefinition* createNetwork() { return create_network(true); }
  virtual IBuilderConfig* createBuilderConfig() = 0;
  virtual IOptimizationProfile* createOptimizationProfile() = 0;

  virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network,
                                              IBuilderConfig& config) = 0;
  virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network,
                                             IBuilderConfig& config) = 0;

  virtual ILogger* getLogger() const = 0;
  bool platformHasFastFp16() const { return true; }
  bool platformHasFastInt8() const { return true; }
  bool platformHasTf32() const { return false; }
  int32_t getNbDLACores() const { return 0; }

 private:
  virtual INetworkDefinition* create_network(bool implicit_batch) = 0;
};

TENSORRTAPI IBuilder* createInferBuilder(ILogger& logger) noexcept;

}  // namespace nvinfer1
