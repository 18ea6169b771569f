// Plugins as custom layers: what building and running have in common.
#pragma once

#include "nvinfer/support.h"
#include "tare/custom.h"
#include "tare/network.h"

namespace nvinfer1::detail {

// The custom layer's type, which engines store. Its state is the plugin's own serialisation.
std::string custom_type(const char* name, const char* version, const char* space);

// A maker for each creator that is now in the registry.
tare::CustomLayers registered_plugins();

struct PluginDestroyer {
  void operator()(IPluginV2* plugin) const { plugin->destroy(); }
};
using OwnedPlugin = std::unique_ptr<IPluginV2, PluginDestroyer>;

inline PluginTensorDesc describe(tare::DataType type, std::span<const int64_t> dims) {
  return {from_tare(dims), from_tare(type), TensorFormat::kLINEAR, 1};
}

// One of TensorRT's own plugins, which is an operator of tare's by the same name.
const tare::Attributes& attributes_of_built_in(const IPluginV2& plugin);
bool is_built_in(const IPluginCreator& creator);
void add_built_in_plugins(IPluginRegistry& registry, const char* space);

// These structures as a plugin that was compiled for version 8 has them.
struct NarrowDesc {
  Dims32 dims;
  DataType type;
  TensorFormat format;
  float scale;
};
struct NarrowDynamicDesc {
  NarrowDesc desc;
  Dims32 min;
  Dims32 max;
  Dims32 opt;
};
inline NarrowDesc narrowed(const PluginTensorDesc& x) {
  return {narrowed(x.dims), x.type, x.format, x.scale};
}
inline NarrowDynamicDesc narrowed(const DynamicPluginTensorDesc& x) {
  return {narrowed(x.desc), narrowed(x.min), narrowed(x.max), narrowed(x.opt)};
}

// An array of Dims or descriptions, laid out for a plugin.
template <class Wide>
class AsCompiled {
 public:
  AsCompiled() = default;
  AsCompiled(const IPluginV2& plugin, const std::vector<Wide>& all) { assign(plugin, all); }

  void assign(const IPluginV2& plugin, const std::vector<Wide>& all) {
    wide_ = all;
    narrow_.clear();
    if (plugin.hasWideDims()) return;
    for (const Wide& one : all) narrow_.push_back(narrowed(one));
  }
  const Wide* from(size_t first) const {
    return narrow_.empty() ? wide_.data() + first
                           : reinterpret_cast<const Wide*>(narrow_.data() + first);
  }

 private:
  std::vector<Wide> wide_;
  std::vector<decltype(narrowed(Wide()))> narrow_;
};

}  // namespace nvinfer1::detail
