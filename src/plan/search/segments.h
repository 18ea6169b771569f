// The ways to run a stretch of a graph, whole or in parts, each with its memory and time.
#pragma once

#include <vector>

#include "plan/search/regions.h"
#include "plan/search/tile_costs.h"

namespace tare::plan {

struct Segment {
  Region region;
  int64_t parts = 1;  // 1: a single node, whole
  int64_t steps = 0;
  double seconds = 0;
  // The arena at its fullest: with resident weights; with streamed ones that stay for all parts;
  // and with streamed ones that each part fetches anew, which are `shared_weights` bytes.
  int64_t resident_bytes = 0;
  int64_t holding_bytes = 0;
  int64_t refetching_bytes = 0;
  int64_t shared_weights = 0;
};

// In the order of their ends. `plan` is the graph as lower() leaves it.
std::vector<Segment> find_segments(const Graph& graph, Plan plan, const Backend& backend,
                                   TileCosts& costs);

}  // namespace tare::plan
