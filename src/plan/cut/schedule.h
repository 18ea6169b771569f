// The passes of a region.
//
// A stripe that needs the result of a reduction, such as a norm's moments, cannot be computed until
// every stripe of that reduction's input has been. So such a region runs in several passes. Each
// but the last computes the layers before some reductions, keeps their totals, and throws the rest
// away.
#pragma once

#include <deque>
#include <unordered_set>

#include "plan/cut/part.h"

namespace tare::plan {

// Grows a region backwards from its end, following one typical part of each pass.
class Schedule {
 public:
  struct Entry {
    Role role;
    std::vector<Part::Work> works;  // by pass
  };

  Schedule(const Graph& graph, const Flow& flow, const Region& region);
  Schedule(const Schedule&) = delete;

  // For each node in turn, backwards. Nothing if it cannot be cut this way, which ends the walk.
  std::optional<Entry> add(int node);

  const Grid& grid() const { return grid_; }
  int passes() const { return static_cast<int>(passes_.size()); }
  const Part& typical(int pass) const { return passes_[pass].typical; }
  // If rows are carried over, the part before the typical one. Otherwise that one itself.
  const Part& leading(int pass) const;

 private:
  struct Pass {
    Pass(const Graph& graph, const Grid& grid, const Region& region, int number);

    Progress progress;
    std::optional<Part> leading;
    Part typical;
  };

  bool is_wanted_whole(ValueId value) const;
  int cut_axis(ValueId value) const;
  std::optional<Role> summed_role(int index, int pass) const;
  std::optional<Role> role_of(int index) const;

  const Graph& graph_;
  const Flow& flow_;
  Region region_;
  Grid grid_;
  std::deque<Pass> passes_;
  int64_t largest_;                            // of the tensors so far, in bytes
  std::unordered_map<ValueId, int> earliest_;  // the highest pass that may read each value
  std::unordered_set<ValueId> read_whole_;     // by nodes that run between the passes
};

}  // namespace tare::plan
