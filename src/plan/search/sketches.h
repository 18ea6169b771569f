// Which runs of layers to cut into parts, for each size of arena: a shortest path over segments.
// Their memory and time are a model, so the planner confirms a sketch by lowering it.
#pragma once

#include <span>
#include <vector>

#include "plan/search/segments.h"

namespace tare::plan {

struct Sketch {
  std::vector<Region> regions;
  bool streams = false;  // whether `arena_bytes` has room for weights while they are read
  int64_t arena_bytes = 0;
  int64_t refetched_bytes = 0;  // of streamed weights, beyond reading each once
  int64_t steps = 0;
  double seconds = 0;  // without fetches
};

// The fastest sketch for arenas of falling size, from the uncut graph's down to the smallest. With
// `overwrites`, only those in which some region does.
std::vector<Sketch> draw_sketches(std::span<const Segment> segments, bool streams, bool overwrites,
                                  double fetch_bandwidth);

}  // namespace tare::plan
