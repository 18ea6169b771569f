// Tensor cores want more channels than narrow groups have, and aligned ones. So neighbouring groups
// of a convolution may be taken as one, whose weights are zero outside the blocks on their
// diagonal.
//
// A zero times an infinity or a NaN would carry those into other groups. A thread that finds any
// among its sums works them out again, by merged_groups.cuh, from weights that follow the packed
// ones.
#pragma once

#include "cuda/compile/kernel_source.h"

namespace tare::cuda {

// `merged` divides the groups, and the weights are constant.
Problem with_merged_groups(Problem problem, int64_t merged);

// Whether it is such a problem, and has sums that may not be finite.
bool mixes_groups(const Problem& problem);

// For a problem from with_merged_groups(): all that its tactic must store.
PackedWeight with_own_weights(const Problem& problem, PackedWeight packed);

// Defines MIXES_GROUPS, and what merged_groups.cuh stands on. `packed_bytes` are the family's own.
void declare_own_groups(const Problem& problem, int64_t packed_bytes, KernelSource& source);

}  // namespace tare::cuda
