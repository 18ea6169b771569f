// A loaded engine, as its contexts and its builder see it.
#pragma once

#include <array>

#include "nvinfer/support.h"
#include "tare/stored_engine.h"

namespace nvinfer1::detail {

// An input or an output, as the program sees it.
struct IoTensor {
  std::string name;
  tare::Port port;
  tare::Dims dims;  // -1 where it varies, and with no implicit batch
  bool is_input = false;
  bool is_shape_tensor = false;
  bool is_counted = false;  // the data decides an extent
  // By profile and selector: an input's extents, or a shape tensor's values.
  std::vector<std::array<tare::Dims, 3>> profiles = {};
  std::vector<std::array<std::vector<int32_t>, 3>> values = {};
};

class CudaEngine final : public ICudaEngine {
 public:
  CudaEngine(ILogger& logger, int major_version, tare::TemporaryFile file,
             const tare::StoredEngine& stored);

  const char* getName() const override { return name_.c_str(); }
  int32_t getNbLayers() const override { return static_cast<int32_t>(steps.size()); }
  IHostMemory* serialize() const override;
  IEngineInspector* createEngineInspector() const override;
  bool setWeightStreamingBudget(int64_t bytes) override;
  bool hasImplicitBatchDimension() const override { return lead > 0; }
  int32_t getMaxBatchSize() const override;
  int32_t getNbOptimizationProfiles() const override { return profile_count_; }

  int32_t getNbIOTensors() const override { return static_cast<int32_t>(tensors.size()); }
  const char* getIOTensorName(int32_t index) const override;
  TensorIOMode getTensorIOMode(const char* name) const override;
  DataType getTensorDataType(const char* name) const override;
  bool isShapeInferenceIO(const char* name) const override;
  const int32_t* getProfileTensorValues(const char* name, int32_t profile,
                                        OptProfileSelector which) const override;
  const char* getTensorFormatDesc(const char* name, int32_t profile) const override;
  int32_t getTensorBytesPerComponent(const char* name, int32_t profile) const override;
  Dims shape_of(const char* name) const override;
  Dims profile_shape_of(const char* name, int32_t profile, OptProfileSelector which) const override;

  int32_t getNbBindings() const override { return static_cast<int32_t>(bindings_.size()); }
  int32_t getBindingIndex(const char* name) const override;
  const char* getBindingName(int32_t binding) const override;
  const char* name_of(int32_t binding) const override;

  size_t getDeviceMemorySize() const override { return engine.arena_bytes(); }
  IExecutionContext* createExecutionContext(ExecutionContextAllocationStrategy strategy) override;

  size_t index_of(const char* name) const;  // fails if there is none

  ILogger& logger;
  const tare::Engine engine;
  const std::vector<tare::Engine::Step> steps;
  const int lead;  // 1 with an implicit batch, else 0
  std::vector<IoTensor> tensors;
  std::vector<std::string> counts;  // outputs that hold an extent of another, and are not shown

 private:
  void add_tensors(const tare::StoredEngine& stored);
  const IoTensor& input_in(const char* name, int32_t profile) const;

  // Kept on disk for serialize(), so that the weights take no memory a second time.
  tare::TemporaryFile file_;
  std::string name_;
  int32_t profile_count_ = 1;
  std::vector<std::string> bindings_;
  std::shared_ptr<const void> arenas_ = std::make_shared<int>();  // shared by contexts that own one
};

ICudaEngine* load_engine(ILogger& logger, int major_version, const tare::TemporaryFile& file);

}  // namespace nvinfer1::detail
