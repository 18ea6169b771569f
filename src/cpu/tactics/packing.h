// Weights in the layouts of cpu/runtime/layout.h. Each is view 1 of its problem.
#pragma once

#include "plan/lower/backend.h"

namespace tare::cpu {

enum class Packing : uint8_t { kPanels, kQuads };  // k16, q16

// [..., depth, columns], whose other axes have extent 1.
PackedWeight pack_matrix(const ConstantPtr& weights, Packing packing = Packing::kPanels);
// [filters, channels / groups, taps...]
PackedWeight pack_filters(const ConstantPtr& weights, int64_t groups,
                          Packing packing = Packing::kPanels);
// [channels, filters / groups, taps...]
PackedWeight pack_transposed_filters(const ConstantPtr& weights, int64_t groups,
                                     Packing packing = Packing::kPanels);
// [channels, channels of a group, taps...], as "slide.k16" has them.
PackedWeight pack_turns(const ConstantPtr& weights);
// [depth, columns] of int4 or int8, as b16.
PackedWeight pack_blocks(const ConstantPtr& weights);

}  // namespace tare::cpu
