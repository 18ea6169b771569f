// The weights of a convolution or a matrix product, by output channel.
#pragma once

#include "passes/editor.h"

namespace tare::passes {

struct Weights {
  ValueId id;
  ConstantPtr constant;
  std::string name;
  int64_t channels;
  int channel_axis;  // of the layer's output
  Dims grouped;      // the weights as [groups, before, channels of a group, after]
};

// Nothing unless the node is one of those, and its weights are a constant.
std::optional<Weights> weights_of(const Editor& editor, const Node& node);

// An operand of the node that holds one number for each channel.
ValueId add_per_channel(Editor& editor, const Node& node, const Weights& weights,
                        const Array& numbers, std::string name);

// Recipes, computed when they are read.
ConstantPtr reshaped(const ConstantPtr& constant, Dims dims);
// The first operand decides the extents.
ConstantPtr computed(Formula formula, std::vector<ConstantPtr> operands, DataType type);
// A formula of each weight, operand 0, and its channel's number, operand 1.
ConstantPtr by_channel(const Weights& weights, Formula formula, const Array& numbers,
                       DataType type);

// Whether `holds` for every element. Reads a few megabytes at a time.
bool all_elements(const Constant& constant, const std::function<bool(float)>& holds);

}  // namespace tare::passes
