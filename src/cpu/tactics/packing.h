// Weights in the layout k16: see cpu/layout.h. Each is view 1 of its problem.
#pragma once

#include "plan/lower/backend.h"

namespace tare::cpu {

// [..., depth, columns], whose other axes have extent 1.
PackedWeight pack_matrix(const ConstantPtr& weights);
// [filters, channels / groups, taps...]
PackedWeight pack_filters(const ConstantPtr& weights, int64_t groups);
// [channels, filters / groups, taps...]
PackedWeight pack_transposed_filters(const ConstantPtr& weights, int64_t groups);

}  // namespace tare::cpu
