// Weights that are not resident, but fetched into the arena ahead of the steps that read them.
#pragma once

#include <optional>
#include <vector>

#include "plan/lower/plan.h"
#include "plan/memory/placement.h"

namespace tare::plan {

// Small weights are not worth a fetch.
bool is_streamable(const Buffer& buffer);

// As much of a plan as it takes to decide on streaming and to place its arena.
struct Outline {
  struct Weight {
    int buffer = 0;
    int64_t bytes = 0;
    std::vector<int> readers = {};  // steps
  };

  std::vector<Block> blocks;
  std::vector<int64_t> live;    // by step
  std::vector<double> seconds;  // by step
  std::vector<Weight> weights;  // the streamable ones, those best streamed first
  int64_t weight_bytes = 0;     // of all weights
  int64_t streamable_bytes = 0;
  std::vector<int> control_steps = {};

  int64_t peak() const;
  int64_t peak_when_streaming() const;  // with every weight there for just the steps that read it
};

Outline outline_of(const Program& program);

struct FetchModel {
  double bandwidth = 1;       // bytes a second
  double latency = 0;         // seconds for each fetch
  bool overlaps = false;      // whether steps run meanwhile
  bool from_storage = false;  // rather than from memory, be that the page cache

  static FetchModel of(const Program& header);
  double seconds(int64_t bytes) const { return latency + static_cast<double>(bytes) / bandwidth; }
};

struct Streaming {
  struct Fetch {
    int buffer = 0;
    int64_t bytes = 0;
    int start = 0;  // the step before which it starts
    int first = 0;  // the steps that read what it brings
    int last = 0;
    double delay = 0;  // seconds that it adds to a run
  };

  std::vector<Fetch> fetches;  // in order
  int64_t streamed_bytes = 0;  // that are no longer resident
  int64_t fetched_bytes = 0;   // in one run
  double seconds = 0;          // of a run
};

// Streams at least `bytes` of weights, with no more than `arena` bytes alive at any step. Spare
// room keeps weights between their readers, and then lets fetches start early.
std::optional<Streaming> plan_streaming(const Outline& outline, int64_t bytes, int64_t arena,
                                        const FetchModel& model);

// The outline's blocks, then one for each fetch. That is also the order that apply_streaming gives.
std::vector<Block> blocks_with(const Outline& outline, const Streaming& streaming);

// Adds the fetches to the plan that was outlined.
void apply_streaming(Plan& plan, const Streaming& streaming);

}  // namespace tare::plan
