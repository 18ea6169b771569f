// Plugins as custom layers: what building and running have in common.
#pragma once

#include "nvinfer/support.h"
#include "tare/custom.h"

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

}  // namespace nvinfer1::detail
