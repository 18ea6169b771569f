// Runs of layers that are computed a part at a time: stripes of rows, a few images of the batch, or
// a slice of the output channels and so of the weights. Halos are recomputed, so parts are
// independent. This is a rewrite of the graph, by each operator's own tiling rule.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/tiling.h"

namespace tare::plan {

struct Region {
  int begin = 0;  // nodes
  int end = 0;
  // Each part yields `step` positions of this axis of the last node's output, and the same share of
  // any other value that is read after the region.
  int axis = 0;
  int64_t step = 1;

  friend auto operator<=>(const Region&, const Region&) = default;
};

int64_t part_count(const Graph& graph, const Region& region);

// What a region's cut amounts to, in the words of a report.
enum class CutKind : uint8_t { kBatch, kStripes, kWeights };
CutKind kind_of(const Graph& graph, const Region& region);

// For each value, the last node that reads it; the number of nodes for an output of the graph.
std::vector<int> last_readers(const Graph& graph);

// The windows that one part of a region computes, found from its last node backwards. They do not
// depend on where the region begins.
class Part {
 public:
  struct Task {
    Box window;
    std::optional<Box> yield;  // the part's share of a value that is read after the region
    NodeTile tile;
  };

  Part(const Graph& graph, std::span<const int> last_readers, const Region& region, int64_t number);

  // For each node in turn, backwards. Nothing if it cannot be cut this way, which ends the walk.
  std::optional<Task> add(int node);

 private:
  std::optional<Box> share_of(const Shape& shape) const;
  bool ask(std::span<const ValueId> values, const std::vector<Box>& windows);

  const Graph& graph_;
  std::span<const int> last_readers_;
  Region region_;
  int64_t number_;
  Shape whole_;                              // of the last node's output
  std::unordered_map<ValueId, Box> wanted_;  // by the nodes so far
};

// Regions are in order and do not overlap. One that turns out not to tile is left whole.
Graph cut_regions(const Graph& graph, std::span<const Region> regions);

// The first part of a region that spans the graph, as a graph whose outputs are that part's shares.
std::optional<Graph> first_part(const Graph& graph, const Region& region);

// Appends a node that copies a value, and returns the copy.
ValueId append_copy(Graph& graph, ValueId value, const std::vector<std::string>& sources);

}  // namespace tare::plan
