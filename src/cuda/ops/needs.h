// How the GPU's fast kernels want a node's tensors laid out.
#pragma once

#include "plan/lower/backend.h"

namespace tare::cuda {

// A convolution over at most this many channels reads its input as it lies.
constexpr int64_t kStemChannels = 4;

Needs needs_of(const Graph& graph, const Node& node, const Target& target);

}  // namespace tare::cuda
