// How the GPU's fast kernels want a node's tensors laid out.
#pragma once

#include "plan/lower/backend.h"

namespace tare::cuda {

// A convolution over at most this many channels reads its input as it lies.
constexpr int64_t kStemChannels = 4;

// For a convolution, a product or attention.
bool uses_tensor_cores(const Node& node, const Target& target);

Needs needs_of(const Graph& graph, const Node& node, const Target& target);

}  // namespace tare::cuda
