// Seeded graphs with all that the planner must deal with: branches, skips, views and large weights.
#pragma once

#include "support/net.h"

namespace tare::test {

// Images, volumes or sequences, by the seed. Some have a batch that is chosen at run time.
Net random_graph(uint32_t seed);

// Two levels of skips around a bottleneck.
Net small_unet(const Dim& batch, int64_t side, int64_t channels, Net net = {});

}  // namespace tare::test
