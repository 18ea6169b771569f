// A model of the memory and time that a region takes, for each place at which it might begin.
#pragma once

#include <map>

#include "base/units.h"
#include "plan/cut/schedule.h"
#include "plan/memory/placement.h"
#include "plan/search/tile_costs.h"

namespace tare::plan {

constexpr int64_t kStepBytes = 2 * kKiB;  // roughly, in the plan that the runtime holds

struct Segment {
  Region region;
  int64_t parts = 1;  // 1: a single node, whole
  int64_t steps = 0;
  double seconds = 0;
  // The arena at its fullest: with resident weights; with streamed ones that stay for all parts;
  // and with streamed ones that each part fetches anew, which adds `refetched` bytes of fetches.
  int64_t resident_bytes = 0;
  int64_t holding_bytes = 0;
  int64_t refetching_bytes = 0;
  int64_t refetched = 0;
  // What those would grow by if its inputs lay in stripes, which a part must then join; what
  // Region::overwrites would save of that; and what it would add to the time.
  int64_t joined_bytes = 0;
  int64_t overwritten_bytes = 0;
  double overwriting_seconds = 0;
  // The largest tensor that it needs or leaves otherwise than in stripes of its outermost axis.
  int64_t unstriped_bytes = 0;
};

// What the graph takes when nothing is cut, node by node.
struct Uncut {
  struct Cost {
    int64_t steps = 0;
    double seconds = 0;
    int64_t live = 0;
    int64_t weights = 0;    // that can be streamed
    int64_t converted = 0;  // copies in another layout that only this node reads
  };

  std::vector<Cost> nodes;
  std::vector<int64_t> crossing;         // bytes alive just before each node, and at the end
  std::vector<std::vector<Block>> born;  // by node: buffers that outlive it, with nodes for steps
};

struct SweepContext {
  const Graph& graph;
  const Formats formats;
  const Uncut uncut;
  const Flow flow;
  TileCosts& costs;
};

// Grows a region backwards from its end, following one typical part of each pass.
class Sweep {
 public:
  Sweep(const SweepContext& context, const Region& region);

  // Takes in the node before the region. False if that is impossible or pointless.
  bool grow();

  const Segment& segment() const { return segment_; }
  int length() const { return length_; }  // the nodes that it cuts
  int passes() const { return schedule_.passes(); }
  bool has_halo() const { return has_halo_; }
  int64_t part_bytes() const {
    return segment_.refetching_bytes + segment_.joined_bytes - segment_.overwritten_bytes -
           outside_;
  }
  int64_t outside_bytes() const { return outside_; }  // that smaller parts would leave as they are

 private:
  // Memory that one part holds, from one node to another.
  struct Local {
    int64_t bytes;
    int first;
    int last;
  };
  // What the nodes so far do with a value.
  struct Use {
    int last = 0;
    int concat = -1;  // the Local that would have it in place
    Box window = {};  // that the Concat takes
  };
  struct Pass {
    std::vector<int64_t> local;    // by slot()
    std::vector<int64_t> weights;  // by slot()
    std::vector<Local> locals;
    std::unordered_map<ValueId, Use> uses;
    int64_t carried = 0;  // bytes, from one part to the next
  };

  int slot(int node) const { return segment_.region.end - 1 - node; }
  void hold(Pass& pass, int64_t bytes, int first, int last) const;
  void add_copies(int64_t bytes, int count = 1);
  void add_whole(int index);
  bool add_work(int index, int pass, const Part::Work& work, bool is_summed);
  int64_t carry(ValueId value, int pass, const Part::Task& task);
  int place_output(int index, int pass, const Part::Work& work, bool is_summed);
  void add_step(int index, Pass& pass, const Part::Task& task, double share);
  void note_inputs(int index);
  void sum_up();

  const SweepContext& context_;
  const Graph& graph_;
  Schedule schedule_;
  Segment segment_;
  std::vector<Pass> passes_;
  bool is_outermost_ = false;  // its axis, in the lead's memory
  bool has_halo_ = false;
  int length_ = 0;
  double repeats_ = 1;                 // how many typical parts take as long as all of them
  double whole_seconds_ = 0;           // of the same nodes, uncut
  int64_t held_ = 0;                   // the results of nodes that are not cut
  int64_t yielded_ = 0;                // what the region computes for later nodes
  int64_t outside_ = 0;                // those, and all that was alive before
  int64_t shared_weights_ = 0;         // that every part reads
  int64_t largest_slice_ = 0;          // of the others
  std::map<ValueId, int64_t> inputs_;  // that earlier nodes write, and the bytes of a part's window
};

}  // namespace tare::plan
