// TensorRT's own plugins. Each only carries its fields to tare's operator of the same name.
#include <algorithm>
#include <deque>
#include <sstream>

#include "nvinfer/running/plugins.h"

namespace nvinfer1::detail {
namespace {

struct BuiltIn {
  const char* type;
  int32_t outputs;
  const char* integers;  // the fields' names, with spaces between
  const char* reals;
};

constexpr const char* kBatchedIntegers =
    "shareLocation backgroundLabelId numClasses topK keepTopK isNormalized clipBoxes scoreBits "
    "caffeSemantics";
constexpr BuiltIn kBuiltIns[] = {
    {"EfficientNMS_TRT", 4,
     "max_output_boxes background_class score_activation class_agnostic box_coding",
     "score_threshold iou_threshold"},
    {"BatchedNMS_TRT", 4, kBatchedIntegers, "scoreThreshold iouThreshold"},
    {"BatchedNMSDynamic_TRT", 4, kBatchedIntegers, "scoreThreshold iouThreshold"},
    {"InstanceNormalization_TRT", 1, "relu", "epsilon scales bias alpha"},
    {"MultiscaleDeformableAttnPlugin_TRT", 1, "", ""},
};

// It is never asked for shapes, stored or run.
struct BuiltInPlugin final : IPluginV2 {
  BuiltInPlugin(const BuiltIn& kind, std::string space) : kind(kind), space(std::move(space)) {}
  PluginKind getKind() const override { return PluginKind::kBuiltIn; }
  const char* getPluginType() const override { return kind.type; }
  const char* getPluginVersion() const override { return "1"; }
  void setPluginNamespace(const char* given) override { space = text_of(given); }
  const char* getPluginNamespace() const override { return space.c_str(); }
  int32_t getNbOutputs() const override { return kind.outputs; }
  IPluginV2* clone() const override { return new BuiltInPlugin(*this); }
  void destroy() override { delete this; }

  Dims getOutputDimensions(int32_t, const Dims*, int32_t) override { return kUnset; }
  bool supportsFormat(DataType, PluginFormat) const override { return false; }
  void configureWithFormat(const Dims*, int32_t, const Dims*, int32_t, DataType, PluginFormat,
                           int32_t) override {}
  size_t getWorkspaceSize(int32_t) const override { return 0; }
  size_t getSerializationSize() const override { return 0; }
  void serialize(void*) const override {}
  int32_t initialize() override { return 1; }
  int32_t enqueue(int32_t, const void* const*, void* const*, void*, cudaStream_t) override {
    return 1;
  }
  void terminate() override {}

  const BuiltIn& kind;
  std::string space;
  tare::Attributes attributes = {};
};

template <class To, class From>
std::vector<To> field_values(const PluginField& field) {
  const auto* values = static_cast<const From*>(field.data);
  return {values, values + std::max(field.length, 1)};  // programs often leave the length out
}

class BuiltInCreator final : public IPluginCreator {
 public:
  explicit BuiltInCreator(const BuiltIn& kind) : kind_(kind) {
    for (const PluginFieldType type : {PluginFieldType::kINT32, PluginFieldType::kFLOAT32}) {
      std::istringstream words(type == PluginFieldType::kINT32 ? kind.integers : kind.reals);
      for (std::string word; words >> word;)
        fields_.emplace_back(names_.emplace_back(word).c_str(), nullptr, type, 1);
    }
    listed_ = {static_cast<int32_t>(fields_.size()), fields_.data()};
  }

  const char* getPluginName() const override { return kind_.type; }
  const char* getPluginVersion() const override { return "1"; }
  void setPluginNamespace(const char* given) override { space_ = text_of(given); }
  const char* getPluginNamespace() const override { return space_.c_str(); }
  const PluginFieldCollection* getFieldNames() override { return &listed_; }
  IPluginV2* deserializePlugin(const char*, const void*, size_t) override { return nullptr; }

  // A field of another name fails the build, which names it.
  IPluginV2* createPlugin(const char*, const PluginFieldCollection* given) override {
    auto plugin = std::make_unique<BuiltInPlugin>(kind_, space_);
    for (int32_t i = 0; given != nullptr && i < given->nbFields; ++i) {
      const PluginField& field = given->fields[i];
      if (field.name == nullptr || field.data == nullptr) return nullptr;
      if (text_of(field.name).starts_with("plugin_")) continue;
      tare::AttributeValue& value = plugin->attributes[field.name];
      switch (field.type) {
        case PluginFieldType::kINT8: value = field_values<int64_t, int8_t>(field); break;
        case PluginFieldType::kINT32: value = field_values<int64_t, int32_t>(field); break;
        case PluginFieldType::kINT64: value = field_values<int64_t, int64_t>(field); break;
        case PluginFieldType::kFLOAT32: value = field_values<float, float>(field); break;
        default: return nullptr;
      }
    }
    return plugin.release();
  }

 private:
  const BuiltIn& kind_;
  std::string space_;
  std::deque<std::string> names_;
  std::vector<PluginField> fields_;
  PluginFieldCollection listed_ = {};
};

}  // namespace

const tare::Attributes& attributes_of_built_in(const IPluginV2& plugin) {
  return static_cast<const BuiltInPlugin&>(plugin).attributes;
}

// Not dynamic_cast: a program's creator may have been compiled without RTTI.
bool is_built_in(const IPluginCreator& creator) {
  return std::any_of(std::begin(kBuiltIns), std::end(kBuiltIns),
                     [&](const BuiltIn& kind) { return kind.type == creator.getPluginName(); });
}

// Like the registry, the creators are never destroyed.
void add_built_in_plugins(IPluginRegistry& registry, const char* space) {
  for (const BuiltIn& kind : kBuiltIns) {
    auto* creator = new BuiltInCreator(kind);
    if (!registry.registerCreator(*creator, space)) delete creator;
  }
}

}  // namespace nvinfer1::detail
