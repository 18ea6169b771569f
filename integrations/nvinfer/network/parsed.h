// The layers that stand for a model's nodes.
#pragma once

#include "nvinfer/network/definition.h"

namespace nvinfer1::detail {

using ModelNode = tare::OnnxModel::Node;

// Of the type that TensorRT's parser would make, or for the node's main work where that makes
// several. `inputs` has null for one that is left out.
LayerState& add_node(Definition& network, size_t index, const std::vector<ITensor*>& inputs);

// The creator of the plugin that a node stands for, or null.
IPluginCreator* creator_of(const ModelNode& node);
LayerState& add_plugin_node(Definition& network, const ModelNode& node,
                            const std::vector<ITensor*>& inputs);

// Whether the values of that input decide the shape of an output. Any layer may be asked.
bool decides_shape(const LayerState& layer, size_t input);

}  // namespace nvinfer1::detail
