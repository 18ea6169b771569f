// A loaded engine, as its contexts and its builder see it.
#pragma once

#include "nvinfer/support.h"
#include "tare/engine.h"

namespace nvinfer1::detail {

class CudaEngine final : public ICudaEngine {
 public:
  CudaEngine(ILogger& logger, const tare::TemporaryFile& file);

  const char* getName() const override { return name_.c_str(); }
  int32_t getNbLayers() const override { return static_cast<int32_t>(steps.size()); }
  IHostMemory* serialize() const override;
  IEngineInspector* createEngineInspector() const override;
  bool hasImplicitBatchDimension() const override { return lead > 0; }
  int32_t getMaxBatchSize() const override;

  int32_t getNbIOTensors() const override { return static_cast<int32_t>(ports.size()); }
  const char* getIOTensorName(int32_t index) const override;
  int32_t getBindingIndex(const char* name) const override;
  TensorIOMode getTensorIOMode(const char* name) const override;
  DataType getTensorDataType(const char* name) const override;
  Dims getTensorShape(const char* name) const override;
  Dims getProfileShape(const char* name, int32_t profile, OptProfileSelector which) const override;

  size_t getDeviceMemorySize() const override { return engine.arena_bytes(); }
  IExecutionContext* createExecutionContext(ExecutionContextAllocationStrategy strategy) override;

  int32_t index_of(const char* name) const;  // fails if there is none
  bool is_input(int32_t index) const { return index < std::ssize(engine.inputs()); }
  Dims without_batch(std::span<const int64_t> dims) const { return from_tare(dims.subspan(lead)); }

  ILogger& logger;
  const tare::Engine engine;
  const std::vector<tare::Engine::Step> steps;
  const int lead;                 // 1 with an implicit batch, else 0
  std::vector<tare::Port> ports;  // by binding

 private:
  // Kept on disk for serialize(), so that the weights take no memory a second time.
  tare::TemporaryFile file_;
  std::string name_;
};

}  // namespace nvinfer1::detail
