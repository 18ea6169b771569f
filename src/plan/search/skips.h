// Values that wait a long time for their next reader, as a UNet's skip connections do.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace tare::plan {

// Skips are ranked by size, equal ones together. Each count is of ranks, from the largest.
struct SkipTreatment {
  // Computed again, from something smaller, just before they are read.
  int recomputed = 0;
  // Copied into their Concat when it runs. Written in place, they keep all of it alive meanwhile.
  int detached = 0;
};

struct TreatedSkips {
  Graph graph;
  int recomputed = 0;  // values
  int detached = 0;
};

TreatedSkips treat_skips(Graph graph, const SkipTreatment& treatment);

}  // namespace tare::plan
