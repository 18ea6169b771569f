// The decisions that are made for a graph as a whole, before its regions are chosen.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "plan/cut/region.h"
#include "plan/search/skips.h"

namespace tare::plan {

struct Variant {
  enum class Tactics : uint8_t { kUsual, kLean, kExpanding };

  std::shared_ptr<const TreatedSkips> skips;
  // The whole network runs on this many images at a time. 0: on all at once.
  int64_t batch = 0;
  Tactics tactics = Tactics::kUsual;
  bool is_reordered = false;   // as order.h says
  bool is_decomposed = false;  // as decompose.h says

  int64_t batch_parts() const;
  // What regions refer to: the graph, or its first part of the batch. Nothing if that cannot be
  // cut.
  std::optional<Graph> unit() const;
  // The whole graph, with `regions` cut in each unit.
  Graph cut(std::span<const Region> regions) const;
};

// With the usual tactics. The first leaves the graph as it is.
std::vector<Variant> find_variants(const Graph& graph, bool may_fetch_rows);

}  // namespace tare::plan
