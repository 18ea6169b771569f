// Loading and running engines. A call that fails gives false or null, and tells the logger why.
#pragma once

#include "NvInferRuntimePlugin.h"

namespace nvinfer1 {

enum class OptProfileSelector : int32_t { kMIN, kOPT, kMAX };
enum class ProfilingVerbosity : int32_t {
  kLAYER_NAMES_ONLY,
  kNONE,
  kDETAILED,
  kDEFAULT = kLAYER_NAMES_ONLY,
  kVERBOSE = kDETAILED,
};
enum class LayerInformationFormat : int32_t { kONELINE, kJSON };
enum class ExecutionContextAllocationStrategy : int32_t {
  kSTATIC,
  kON_PROFILE_CHANGE,
  kUSER_MANAGED
};
enum class EngineCapability : int32_t { kSTANDARD, kSAFETY, kDLA_STANDALONE, kDEFAULT = kSTANDARD };
enum class HardwareCompatibilityLevel : int32_t { kNONE, kAMPERE_PLUS };
enum class TacticSource : int32_t {
  kCUBLAS,
  kCUBLAS_LT,
  kCUDNN,
  kEDGE_MASK_CONVOLUTIONS,
  kJIT_CONVOLUTIONS
};
using TacticSources = uint32_t;

class TENSORRTAPI IProfiler {
 public:
  virtual void reportLayerTime(char const* name, float milliseconds) = 0;
  virtual ~IProfiler() = default;
};

// Override either of the first two. The size is the most that the output can take.
class TENSORRTAPI IOutputAllocator {
 public:
  virtual void* reallocateOutput(char const*, void*, uint64_t, uint64_t) { return nullptr; }
  virtual void* reallocateOutputAsync(char const* name, void* memory, uint64_t size,
                                      uint64_t alignment, cudaStream_t) {
    return reallocateOutput(name, memory, size, alignment);
  }
  virtual void notifyShape(char const* name, Dims const& dims) = 0;
  virtual void notifyWideShape(char const* name, Dims64 const& dims) {
    notifyShape(name, detail::own(dims));
  }
  virtual ~IOutputAllocator() = default;
};

class ICudaEngine;

// Binding i is getIOTensorName(i): the inputs, then the outputs. In version 8 each further profile
// has the same bindings again.
class TENSORRTAPI IExecutionContext : public detail::Owned {
  static void changed() noexcept {}

  TARE_SETTING(bool, DebugSync, false)  // wait for each run
  // With a profiler a run waits, and takes several times as long.
  TARE_SETTING(IProfiler*, Profiler, nullptr)
  TARE_SETTING(bool, EnqueueEmitsProfile, true)  // or only reportToProfiler() does
  // Hints to parts of TensorRT that tare does not have.
  TARE_SETTING(size_t, PersistentCacheLimit, 0)
  TARE_SETTING(ProfilingVerbosity, NvtxVerbosity, ProfilingVerbosity::kLAYER_NAMES_ONLY)

  virtual ICudaEngine const& getEngine() const = 0;
  virtual void setName(char const* name) = 0;
  virtual char const* getName() const = 0;

  virtual bool setInputShape(char const* name, Dims64 const& dims) = 0;
  Dims getTensorShape(char const* name) const { return detail::own(shape_of(name)); }
  Dims getTensorStrides(char const* name) const { return detail::own(strides_of(name)); }
  virtual int64_t getMaxOutputSize(char const* name) const = 0;
  virtual bool allInputDimensionsSpecified() const = 0;
  virtual bool allInputShapesSpecified() const = 0;
  // How many inputs lack a shape, of which it names up to `room`; or -1 if the shapes disagree.
  virtual int32_t inferShapes(int32_t room, char const** names) = 0;
  bool setBindingDimensions(int32_t binding, Dims64 const& dims) {
    return setInputShape(name_of(binding), dims);
  }
  Dims getBindingDimensions(int32_t binding) const { return getTensorShape(name_of(binding)); }
  Dims getStrides(int32_t binding) const { return getTensorStrides(name_of(binding)); }
  virtual bool setInputShapeBinding(int32_t binding, int32_t const* values) = 0;

  // A shape tensor's memory is the host's.
  virtual bool setTensorAddress(char const* name, void* data) = 0;
  virtual void const* getTensorAddress(char const* name) const = 0;
  virtual bool setOutputAllocator(char const* name, IOutputAllocator* allocator) = 0;
  virtual IOutputAllocator* getOutputAllocator(char const* name) const = 0;
  bool setInputTensorAddress(char const* name, void const* data) {
    return setTensorAddress(name, const_cast<void*>(data));
  }
  bool setOutputTensorAddress(char const* name, void* data) { return setTensorAddress(name, data); }
  void* getOutputTensorAddress(char const* name) const {
    return const_cast<void*>(getTensorAddress(name));
  }

  // Memory for activations, of at least ICudaEngine::getDeviceMemorySize() bytes.
  virtual void setDeviceMemoryV2(void* memory, int64_t size) = 0;
  void setDeviceMemory(void* memory);
  size_t updateDeviceMemorySizeForShapes() const;

  // `consumed` is recorded when the whole run has ended.
  virtual bool enqueue(int32_t batch, void* const* bindings, cudaStream_t stream,
                       cudaEvent_t* consumed) = 0;
  virtual bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* consumed) = 0;
  virtual bool enqueueV3(cudaStream_t stream) = 0;
  virtual bool execute(int32_t batch, void* const* bindings) = 0;
  virtual bool executeV2(void* const* bindings) = 0;
  virtual bool setInputConsumedEvent(cudaEvent_t consumed) = 0;
  virtual cudaEvent_t getInputConsumedEvent() const = 0;
  virtual bool reportToProfiler() const = 0;

  // Whichever is chosen, a context takes the shapes of all the profiles.
  virtual bool setOptimizationProfile(int32_t index) = 0;
  bool setOptimizationProfileAsync(int32_t index, cudaStream_t) {
    return setOptimizationProfile(index);
  }
  virtual int32_t getOptimizationProfile() const = 0;

 private:
  virtual char const* name_of(int32_t binding) const = 0;
  virtual Dims64 shape_of(char const* name) const = 0;
  virtual Dims64 strides_of(char const* name) const = 0;
};

// A text is valid until the next call.
class TENSORRTAPI IEngineInspector : public detail::Owned {
 public:
  virtual char const* getLayerInformation(int32_t index, LayerInformationFormat format) const = 0;
  virtual char const* getEngineInformation(LayerInformationFormat format) const = 0;
  bool setExecutionContext(IExecutionContext const*) const { return true; }  // no text has shapes
};

class TENSORRTAPI ICudaEngine : public detail::Owned {
 public:
  virtual char const* getName() const = 0;
  virtual int32_t getNbLayers() const = 0;
  virtual IHostMemory* serialize() const = 0;
  virtual IEngineInspector* createEngineInspector() const = 0;
  bool isRefittable() const { return false; }
  EngineCapability getEngineCapability() const { return EngineCapability::kSTANDARD; }
  HardwareCompatibilityLevel getHardwareCompatibilityLevel() const {
    return HardwareCompatibilityLevel::kNONE;
  }
  ProfilingVerbosity getProfilingVerbosity() const { return ProfilingVerbosity::kDETAILED; }
  TacticSources getTacticSources() const { return 0; }
  int32_t getNbAuxStreams() const { return 0; }

  // Which weights are streamed is decided at the build, by $TARE_BUDGET. So the last one fails.
  int64_t getStreamableWeightsSize() const { return 0; }
  int64_t getMinimumWeightStreamingBudget() const { return 0; }
  int64_t getWeightStreamingBudget() const { return 0; }
  virtual bool setWeightStreamingBudget(int64_t bytes) = 0;

  virtual bool hasImplicitBatchDimension() const = 0;
  virtual int32_t getMaxBatchSize() const = 0;
  virtual int32_t getNbOptimizationProfiles() const = 0;

  virtual int32_t getNbIOTensors() const = 0;
  virtual char const* getIOTensorName(int32_t index) const = 0;
  virtual TensorIOMode getTensorIOMode(char const* name) const = 0;
  virtual DataType getTensorDataType(char const* name) const = 0;
  Dims getTensorShape(char const* name) const { return detail::own(shape_of(name)); }
  Dims getProfileShape(char const* name, int32_t profile, OptProfileSelector which) const {
    return detail::own(profile_shape_of(name, profile, which));
  }
  virtual bool isShapeInferenceIO(char const* name) const = 0;
  virtual int32_t const* getProfileTensorValues(char const* name, int32_t profile,
                                                OptProfileSelector which) const = 0;
  TensorLocation getTensorLocation(char const* name) const {
    return isShapeInferenceIO(name) ? TensorLocation::kHOST : TensorLocation::kDEVICE;
  }
  TensorFormat getTensorFormat(char const*, int32_t = 0) const { return TensorFormat::kLINEAR; }
  virtual char const* getTensorFormatDesc(char const* name, int32_t profile = 0) const = 0;
  virtual int32_t getTensorBytesPerComponent(char const* name, int32_t profile = 0) const = 0;
  int32_t getTensorVectorizedDim(char const*, int32_t = 0) const { return -1; }
  int32_t getTensorComponentsPerElement(char const*, int32_t = 0) const { return 1; }

  virtual int32_t getNbBindings() const = 0;
  virtual int32_t getBindingIndex(char const* name) const = 0;
  virtual char const* getBindingName(int32_t i) const = 0;
  bool bindingIsInput(int32_t i) const {
    return getTensorIOMode(name_of(i)) == TensorIOMode::kINPUT;
  }
  DataType getBindingDataType(int32_t i) const { return getTensorDataType(name_of(i)); }
  Dims getBindingDimensions(int32_t i) const { return getTensorShape(name_of(i)); }
  Dims getProfileDimensions(int32_t i, int32_t profile, OptProfileSelector which) const {
    return getProfileShape(name_of(i), profile, which);
  }
  int32_t const* getProfileShapeValues(int32_t profile, int32_t i, OptProfileSelector which) const {
    return getProfileTensorValues(name_of(i), profile, which);
  }
  TensorLocation getLocation(int32_t i) const { return getTensorLocation(name_of(i)); }
  TensorFormat getBindingFormat(int32_t) const { return TensorFormat::kLINEAR; }
  char const* getBindingFormatDesc(int32_t i) const { return getTensorFormatDesc(name_of(i)); }
  int32_t getBindingBytesPerComponent(int32_t i) const {
    return getTensorBytesPerComponent(name_of(i));
  }
  int32_t getBindingVectorizedDim(int32_t) const { return -1; }
  int32_t getBindingComponentsPerElement(int32_t) const { return 1; }
  bool isShapeBinding(int32_t i) const { return isShapeInferenceIO(name_of(i)); }
  bool isExecutionBinding(int32_t i) const { return !isShapeBinding(i); }

  virtual size_t getDeviceMemorySize() const = 0;
  int64_t getDeviceMemorySizeV2() const { return static_cast<int64_t>(getDeviceMemorySize()); }
  size_t getDeviceMemorySizeForProfile(int32_t) const { return getDeviceMemorySize(); }
  int64_t getDeviceMemorySizeForProfileV2(int32_t) const { return getDeviceMemorySizeV2(); }
  virtual IExecutionContext* createExecutionContext(
      ExecutionContextAllocationStrategy strategy =
          ExecutionContextAllocationStrategy::kSTATIC) = 0;
  IExecutionContext* createExecutionContextWithoutDeviceMemory() {
    return createExecutionContext(ExecutionContextAllocationStrategy::kUSER_MANAGED);
  }

 private:
  virtual char const* name_of(int32_t binding) const = 0;
  virtual Dims64 shape_of(char const* name) const = 0;
  virtual Dims64 profile_shape_of(char const* name, int32_t profile,
                                  OptProfileSelector which) const = 0;
};

inline void IExecutionContext::setDeviceMemory(void* memory) {
  setDeviceMemoryV2(memory, getEngine().getDeviceMemorySizeV2());
}
inline size_t IExecutionContext::updateDeviceMemorySizeForShapes() const {
  return getEngine().getDeviceMemorySize();
}

class TENSORRTAPI IRuntime : public detail::Owned {
  static void changed() noexcept {}

  // No engine of tare's uses the DLA or holds host code.
  TARE_SETTING(int32_t, DLACore, -1)
  TARE_SETTING(bool, EngineHostCodeAllowed, false)

  virtual ICudaEngine* deserializeCudaEngine(void const* blob, size_t size,
                                             IPluginFactory* factory = nullptr) = 0;
  virtual ILogger* getLogger() const = 0;
  IPluginRegistry& getPluginRegistry() const { return detail::plugin_registry(); }
  int32_t getNbDLACores() const { return 0; }
  bool setMaxThreads(int32_t count) const { return count > 0; }  // loading takes one
  int32_t getMaxThreads() const { return 1; }
};

namespace detail {
TENSORRTAPI IRuntime* create_runtime(ILogger& logger, int32_t major_version) noexcept;
}

inline IRuntime* createInferRuntime(ILogger& logger) noexcept {
  return detail::create_runtime(logger, NV_TENSORRT_MAJOR);
}

}  // namespace nvinfer1
