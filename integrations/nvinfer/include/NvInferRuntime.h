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

class TENSORRTAPI IProfiler {
 public:
  virtual void reportLayerTime(char const* name, float milliseconds) = 0;
  virtual ~IProfiler() = default;
};

class TENSORRTAPI IOutputAllocator {
 public:
  virtual void* reallocateOutput(char const* name, void* memory, uint64_t size,
                                 uint64_t alignment) = 0;
  virtual void notifyShape(char const* name, Dims const& dims) = 0;
  virtual ~IOutputAllocator() = default;
};

class ICudaEngine;

// Binding i is getIOTensorName(i): the inputs, then the outputs.
class TENSORRTAPI IExecutionContext : public detail::Owned {
 public:
  virtual ICudaEngine const& getEngine() const = 0;

  virtual bool setInputShape(char const* name, Dims const& dims) = 0;
  virtual Dims getTensorShape(char const* name) const = 0;
  virtual Dims getTensorStrides(char const* name) const = 0;
  virtual int64_t getMaxOutputSize(char const* name) const = 0;
  virtual bool allInputDimensionsSpecified() const = 0;
  bool allInputShapesSpecified() const { return true; }
  bool setBindingDimensions(int32_t binding, Dims const& dims);
  Dims getBindingDimensions(int32_t binding) const;

  virtual bool setTensorAddress(char const* name, void* data) = 0;
  virtual void const* getTensorAddress(char const* name) const = 0;
  virtual bool setOutputAllocator(char const* name, IOutputAllocator* allocator) = 0;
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

  // With a profiler every run waits, and takes several times as long.
  virtual void setProfiler(IProfiler* profiler) = 0;
  virtual IProfiler* getProfiler() const = 0;

  // An engine has one profile, which spans all that it was built with.
  bool setOptimizationProfile(int32_t index) const { return index >= 0; }
  bool setOptimizationProfileAsync(int32_t index, cudaStream_t) const { return index >= 0; }
  int32_t getOptimizationProfile() const { return 0; }
};

// A text is valid until the next call.
class TENSORRTAPI IEngineInspector : public detail::Owned {
 public:
  virtual char const* getLayerInformation(int32_t index, LayerInformationFormat format) const = 0;
  virtual char const* getEngineInformation(LayerInformationFormat format) const = 0;
  bool setExecutionContext(IExecutionContext const*) const { return true; }
};

class TENSORRTAPI ICudaEngine : public detail::Owned {
 public:
  virtual char const* getName() const = 0;
  virtual int32_t getNbLayers() const = 0;
  virtual IHostMemory* serialize() const = 0;
  virtual IEngineInspector* createEngineInspector() const = 0;
  bool isRefittable() const { return false; }

  virtual bool hasImplicitBatchDimension() const = 0;
  virtual int32_t getMaxBatchSize() const = 0;
  int32_t getNbOptimizationProfiles() const { return 1; }

  virtual int32_t getNbIOTensors() const = 0;
  virtual char const* getIOTensorName(int32_t index) const = 0;
  virtual TensorIOMode getTensorIOMode(char const* name) const = 0;
  virtual DataType getTensorDataType(char const* name) const = 0;
  virtual Dims getTensorShape(char const* name) const = 0;
  virtual Dims getProfileShape(char const* name, int32_t profile,
                               OptProfileSelector which) const = 0;
  TensorFormat getTensorFormat(char const*) const { return TensorFormat::kLINEAR; }
  TensorLocation getTensorLocation(char const*) const { return TensorLocation::kDEVICE; }
  int32_t getTensorVectorizedDim(char const*) const { return -1; }
  int32_t getTensorComponentsPerElement(char const*) const { return 1; }
  bool isShapeInferenceIO(char const*) const { return false; }

  int32_t getNbBindings() const { return getNbIOTensors(); }
  virtual int32_t getBindingIndex(char const* name) const = 0;
  char const* getBindingName(int32_t i) const { return getIOTensorName(i); }
  bool bindingIsInput(int32_t i) const {
    return getTensorIOMode(getIOTensorName(i)) == TensorIOMode::kINPUT;
  }
  DataType getBindingDataType(int32_t i) const { return getTensorDataType(getIOTensorName(i)); }
  Dims getBindingDimensions(int32_t i) const { return getTensorShape(getIOTensorName(i)); }
  Dims getProfileDimensions(int32_t i, int32_t profile, OptProfileSelector which) const {
    return getProfileShape(getIOTensorName(i), profile, which);
  }
  TensorFormat getBindingFormat(int32_t) const { return TensorFormat::kLINEAR; }
  int32_t getBindingVectorizedDim(int32_t) const { return -1; }
  int32_t getBindingComponentsPerElement(int32_t) const { return 1; }
  bool isShapeBinding(int32_t) const { return false; }
  bool isExecutionBinding(int32_t) const { return true; }

  virtual size_t getDeviceMemorySize() const = 0;
  int64_t getDeviceMemorySizeV2() const { return static_cast<int64_t>(getDeviceMemorySize()); }
  virtual IExecutionContext* createExecutionContext(
      ExecutionContextAllocationStrategy strategy =
          ExecutionContextAllocationStrategy::kSTATIC) = 0;
  IExecutionContext* createExecutionContextWithoutDeviceMemory() {
    return createExecutionContext(ExecutionContextAllocationStrategy::kUSER_MANAGED);
  }
};

inline bool IExecutionContext::setBindingDimensions(int32_t binding, Dims const& dims) {
  return setInputShape(getEngine().getIOTensorName(binding), dims);
}
inline Dims IExecutionContext::getBindingDimensions(int32_t binding) const {
  return getTensorShape(getEngine().getIOTensorName(binding));
}
inline void IExecutionContext::setDeviceMemory(void* memory) {
  setDeviceMemoryV2(memory, getEngine().getDeviceMemorySizeV2());
}
inline size_t IExecutionContext::updateDeviceMemorySizeForShapes() const {
  return getEngine().getDeviceMemorySize();
}

class TENSORRTAPI IRuntime : public detail::Owned {
 public:
  virtual ICudaEngine* deserializeCudaEngine(void const* blob, size_t size,
                                             std::nullptr_t plugin_factory = nullptr) = 0;
  virtual ILogger* getLogger() const = 0;
  IPluginRegistry& getPluginRegistry() const { return detail::plugin_registry(); }
  int32_t getNbDLACores() const { return 0; }
};

TENSORRTAPI IRuntime* createInferRuntime(ILogger& logger) noexcept;

}  // namespace nvinfer1
