// Rewrites regions of a graph into slices, smaller nodes and concatenations, by each operator's own
// tiling rule.
#pragma once

#include "plan/cut/region.h"

namespace tare::plan {

// Regions are in order and do not overlap. One that turns out not to tile is left whole.
Graph cut_regions(const Graph& graph, std::span<const Region> regions);

// The first part of a region that spans the graph, as a graph whose outputs are that part's shares.
std::optional<Graph> first_part(const Graph& graph, const Region& region);

// What a region's cut amounts to, for a report.
struct CutSummary {
  enum class Kind : uint8_t { kBatch, kStripes, kWeights };
  Kind kind = Kind::kStripes;
  int layers = 0;
  int repeated = 0;  // of those, the ones that run in more than one pass
};
CutSummary summarise(const Graph& graph, const Flow& flow, const Region& region);

}  // namespace tare::plan
