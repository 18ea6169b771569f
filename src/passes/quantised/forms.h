// Finding the integers behind a constant, or rounding it to some.
#pragma once

#include "graph/dequantised.h"
#include "passes/weights.h"

namespace tare::passes {

// As the model has them: dequantised, or cast and scaled, and then perhaps viewed.
std::optional<QuantisedWeights> quantised_form(const Constant& constant);

// The same, if they have a step and a zero for each output channel. Those two are then flat.
std::optional<QuantisedWeights> form_by_channel(const Weights& weights);

// Each channel's largest weight becomes the largest of the type, int8 or float8. The steps are
// flat. Nothing if a weight is not finite.
std::optional<QuantisedWeights> rounded_by_channel(const Weights& weights, DataType type);

// A matrix as int4, in blocks of 32 along an axis. Nothing unless those divide it.
std::optional<QuantisedWeights> rounded_in_blocks(const ConstantPtr& matrix, int axis);

}  // namespace tare::passes
