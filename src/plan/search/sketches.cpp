#include "plan/search/sketches.h"

#include <algorithm>
#include <limits>

namespace tare::plan {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr int64_t kFall = 20;  // each arena is smaller than the last by at least one part in this
constexpr size_t kMostSketches = 96;

// A segment as it would run in an arena of some size.
struct Leg {
  const Segment* segment = nullptr;
  int64_t bytes = 0;
  int64_t refetched = 0;
  double seconds = kNever;  // from the start of the graph
};

Leg leg_of(const Segment& segment, bool streams, int64_t arena) {
  if (!streams) return {&segment, segment.resident_bytes};
  if (segment.holding_bytes <= arena) return {&segment, segment.holding_bytes};
  return {&segment, segment.refetching_bytes, segment.shared_weights * (segment.parts - 1)};
}

std::optional<Sketch> fastest_within(std::span<const Segment> segments, bool streams,
                                     double fetch_bandwidth, int64_t arena) {
  std::vector<Leg> arrivals(segments.back().region.end + 1);
  arrivals[0].seconds = 0;
  for (const Segment& segment : segments) {
    if (segment.resident_bytes > arena) continue;
    Leg leg = leg_of(segment, streams, arena);
    leg.seconds = arrivals[segment.region.begin].seconds + segment.seconds +
                  static_cast<double>(leg.refetched) / fetch_bandwidth;
    Leg& best = arrivals[segment.region.end];
    if (leg.bytes <= arena && leg.seconds < best.seconds) best = leg;
  }
  if (arrivals.back().segment == nullptr) return std::nullopt;

  Sketch sketch{.streams = streams};
  for (const Leg* leg = &arrivals.back(); leg->segment != nullptr;
       leg = &arrivals[leg->segment->region.begin]) {
    if (leg->segment->parts > 1) sketch.regions.push_back(leg->segment->region);
    sketch.arena_bytes = std::max(sketch.arena_bytes, leg->bytes);
    sketch.refetched_bytes += leg->refetched;
    sketch.steps += leg->segment->steps;
    sketch.seconds += leg->segment->seconds;
  }
  std::reverse(sketch.regions.begin(), sketch.regions.end());
  return sketch;
}

}  // namespace

std::vector<Sketch> draw_sketches(std::span<const Segment> segments, bool streams,
                                  double fetch_bandwidth) {
  std::vector<Sketch> sketches;
  int64_t arena = std::numeric_limits<int64_t>::max();
  while (!segments.empty() && sketches.size() < kMostSketches) {
    std::optional<Sketch> sketch = fastest_within(segments, streams, fetch_bandwidth, arena);
    if (!sketch) break;
    arena = sketch->arena_bytes - sketch->arena_bytes / kFall - 1;
    sketches.push_back(*std::move(sketch));
  }
  return sketches;
}

}  // namespace tare::plan
