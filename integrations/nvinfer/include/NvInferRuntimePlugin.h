// Plugins, which run as tare's custom layers, and their registry.
#pragma once

#include "NvInferRuntimeBase.h"

namespace nvinfer1 {

using PluginFormat = TensorFormat;

struct PluginTensorDesc {
  Dims dims;
  DataType type;
  TensorFormat format;
  float scale;
};

struct DynamicPluginTensorDesc {
  PluginTensorDesc desc;
  Dims min;
  Dims max;
  Dims opt;
};

enum class DimensionOperation : int32_t {
  kSUM,
  kPROD,
  kMAX,
  kMIN,
  kSUB,
  kEQUAL,
  kLESS,
  kFLOOR_DIV,
  kCEIL_DIV,
};

class TENSORRTAPI IDimensionExpr {
 public:
  virtual bool isConstant() const noexcept = 0;
  detail::Extent getConstantValue() const noexcept {
    return static_cast<detail::Extent>(constant_value());
  }

 protected:
  virtual int64_t constant_value() const noexcept = 0;
  ~IDimensionExpr() = default;
};

class TENSORRTAPI IExprBuilder {
 public:
  virtual IDimensionExpr const* constant(int64_t value) = 0;
  virtual IDimensionExpr const* operation(DimensionOperation operation, IDimensionExpr const& a,
                                          IDimensionExpr const& b) = 0;

 protected:
  ~IExprBuilder() = default;
};

class DimsExprs {
 public:
  int32_t nbDims;
  IDimensionExpr const* d[Dims::MAX_DIMS];
};

namespace detail {
// Told by the plugin itself, which may have been compiled without RTTI.
enum class PluginKind : int32_t { kV2, kExt, kIOExt, kDynamicExt, kBuiltIn };
}  // namespace detail

// But for IPluginV2DynamicExt, a plugin sees its tensors' first axis as the batch size and not
// among their dimensions, whether the network's batch is implicit or explicit.
class TENSORRTAPI IPluginV2 {
 public:
  virtual detail::PluginKind getKind() const { return detail::PluginKind::kV2; }
  // These two let one library serve plugins of either version.
  virtual bool hasWideDims() const { return NV_TENSORRT_MAJOR >= 10; }
  virtual Dims64 getWideOutputDimensions(int32_t index, void const* inputs, int32_t input_count) {
    return getOutputDimensions(index, static_cast<Dims const*>(inputs), input_count);
  }
  virtual int32_t getTensorRTVersion() const { return NV_TENSORRT_VERSION; }
  virtual char const* getPluginType() const = 0;
  virtual char const* getPluginVersion() const = 0;
  virtual void setPluginNamespace(char const* space) = 0;
  virtual char const* getPluginNamespace() const = 0;

  virtual int32_t getNbOutputs() const = 0;
  virtual Dims getOutputDimensions(int32_t index, Dims const* inputs, int32_t input_count) = 0;
  virtual bool supportsFormat(DataType type, PluginFormat format) const = 0;
  virtual void configureWithFormat(Dims const* inputs, int32_t input_count, Dims const* outputs,
                                   int32_t output_count, DataType type, PluginFormat format,
                                   int32_t max_batch) = 0;
  virtual size_t getWorkspaceSize(int32_t max_batch) const = 0;
  virtual size_t getSerializationSize() const = 0;
  virtual void serialize(void* buffer) const = 0;

  virtual int32_t initialize() = 0;
  virtual int32_t enqueue(int32_t batch, void const* const* inputs, void* const* outputs,
                          void* workspace, cudaStream_t stream) = 0;
  virtual void terminate() = 0;

  virtual IPluginV2* clone() const = 0;
  virtual void destroy() = 0;

 protected:
  virtual ~IPluginV2() = default;
};

class TENSORRTAPI IPluginV2Ext : public IPluginV2 {
 public:
  ~IPluginV2Ext() override = default;
  detail::PluginKind getKind() const override { return detail::PluginKind::kExt; }
  IPluginV2Ext* clone() const override = 0;

  virtual DataType getOutputDataType(int32_t index, DataType const* inputs,
                                     int32_t input_count) const = 0;
  // tare gives every image of a batch its own copy of each input, and never asks these two.
  virtual bool isOutputBroadcastAcrossBatch(int32_t, bool const*, int32_t) const { return false; }
  virtual bool canBroadcastInputAcrossBatch(int32_t) const { return false; }
  virtual void configurePlugin(Dims const* inputs, int32_t input_count, Dims const* outputs,
                               int32_t output_count, DataType const* input_types,
                               DataType const* output_types, bool const* input_is_broadcast,
                               bool const* output_is_broadcast, PluginFormat format,
                               int32_t max_batch) = 0;
  // All three are null.
  virtual void attachToContext(cudnnContext*, cublasContext*, IGpuAllocator*) {}
  virtual void detachFromContext() {}

 protected:
  void configureWithFormat(Dims const*, int32_t, Dims const*, int32_t, DataType, PluginFormat,
                           int32_t) override {}
};

namespace detail {

// Plugins that describe each tensor by itself have no use for the older calls.
class TENSORRTAPI DescribedPlugin : public IPluginV2Ext {
 private:
  bool supportsFormat(DataType, PluginFormat) const override { return false; }
  void configurePlugin(Dims const*, int32_t, Dims const*, int32_t, DataType const*, DataType const*,
                       bool const*, bool const*, PluginFormat, int32_t) override {}
};

}  // namespace detail

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverloaded-virtual"

class TENSORRTAPI IPluginV2IOExt : public detail::DescribedPlugin {
 public:
  detail::PluginKind getKind() const override { return detail::PluginKind::kIOExt; }
  virtual bool supportsFormatCombination(int32_t position, PluginTensorDesc const* tensors,
                                         int32_t input_count, int32_t output_count) const = 0;
  virtual void configurePlugin(PluginTensorDesc const* inputs, int32_t input_count,
                               PluginTensorDesc const* outputs, int32_t output_count) = 0;
};

class TENSORRTAPI IPluginV2DynamicExt : public detail::DescribedPlugin {
 public:
  detail::PluginKind getKind() const override { return detail::PluginKind::kDynamicExt; }
  IPluginV2DynamicExt* clone() const override = 0;

  virtual DimsExprs getOutputDimensions(int32_t index, DimsExprs const* inputs, int32_t input_count,
                                        IExprBuilder& builder) = 0;
  virtual bool supportsFormatCombination(int32_t position, PluginTensorDesc const* tensors,
                                         int32_t input_count, int32_t output_count) = 0;
  virtual void configurePlugin(DynamicPluginTensorDesc const* inputs, int32_t input_count,
                               DynamicPluginTensorDesc const* outputs, int32_t output_count) = 0;
  virtual size_t getWorkspaceSize(PluginTensorDesc const* inputs, int32_t input_count,
                                  PluginTensorDesc const* outputs, int32_t output_count) const = 0;
  virtual int32_t enqueue(PluginTensorDesc const* input_descriptions,
                          PluginTensorDesc const* output_descriptions, void const* const* inputs,
                          void* const* outputs, void* workspace, cudaStream_t stream) = 0;

 private:
  Dims getOutputDimensions(int32_t, Dims const*, int32_t) override { return Dims{-1, {}}; }
  size_t getWorkspaceSize(int32_t) const override { return 0; }
  int32_t enqueue(int32_t, void const* const*, void* const*, void*, cudaStream_t) override {
    return 1;
  }
};

#pragma GCC diagnostic pop

enum class PluginFieldType : int32_t {
  kFLOAT16,
  kFLOAT32,
  kFLOAT64,
  kINT8,
  kINT16,
  kINT32,
  kCHAR,
  kDIMS,
  kUNKNOWN,
  kBF16,
  kINT64,
  kFP8,
};

class PluginField {
 public:
  PluginField(char const* its_name = nullptr, void const* its_data = nullptr,
              PluginFieldType its_type = PluginFieldType::kUNKNOWN, int32_t its_length = 0) noexcept
      : name(its_name), data(its_data), type(its_type), length(its_length) {}

  char const* name;
  void const* data;
  PluginFieldType type;
  int32_t length;
};

struct PluginFieldCollection {
  int32_t nbFields;
  PluginField const* fields;
};

class TENSORRTAPI IPluginCreator {
 public:
  virtual ~IPluginCreator() = default;
  virtual int32_t getTensorRTVersion() const { return NV_TENSORRT_VERSION; }
  virtual char const* getPluginName() const = 0;
  virtual char const* getPluginVersion() const = 0;
  virtual void setPluginNamespace(char const* space) = 0;
  virtual char const* getPluginNamespace() const = 0;
  virtual PluginFieldCollection const* getFieldNames() = 0;
  virtual IPluginV2* createPlugin(char const* name, PluginFieldCollection const* fields) = 0;
  virtual IPluginV2* deserializePlugin(char const* name, void const* data, size_t size) = 0;
};

class TENSORRTAPI IPluginRegistry {
 public:
  // False if one of that name, version and namespace is there already.
  virtual bool registerCreator(IPluginCreator& creator, char const* space) = 0;
  virtual bool deregisterCreator(IPluginCreator const& creator) = 0;
  virtual IPluginCreator* getPluginCreator(char const* name, char const* version,
                                           char const* space = "") = 0;
  virtual IPluginCreator* const* getPluginCreatorList(int32_t* count) const = 0;

 protected:
  ~IPluginRegistry() = default;
};

namespace detail {
TENSORRTAPI IPluginRegistry& plugin_registry() noexcept;
}

}  // namespace nvinfer1

inline nvinfer1::IPluginRegistry* getPluginRegistry() noexcept {
  return &nvinfer1::detail::plugin_registry();
}

namespace nvinfer1 {

template <class Creator>
class PluginRegistrar {
 public:
  PluginRegistrar() { getPluginRegistry()->registerCreator(creator_, ""); }
  ~PluginRegistrar() { getPluginRegistry()->deregisterCreator(creator_); }

 private:
  Creator creator_{};
};

}  // namespace nvinfer1

#define REGISTER_TENSORRT_PLUGIN(Creator) \
  static nvinfer1::PluginRegistrar<Creator> tare_registrar_of_##Creator {}
