// The descriptors through which Hopper's TMA unit sees a tensor.
#pragma once

#include <cstddef>

#include "engine/call.h"

namespace tare::cuda {

constexpr int kTensorMapBytes = 128;

// Writes the map of the view that starts at `view` to `to`. Allocates nothing.
void encode_tensor_map(const TensorMapRecipe& recipe, std::byte* view, SymbolValues symbols,
                       std::byte* to);

}  // namespace tare::cuda
