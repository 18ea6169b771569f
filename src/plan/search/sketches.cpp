#include "plan/search/sketches.h"

#include <algorithm>
#include <limits>

namespace tare::plan {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr int64_t kFall = 20;  // each arena is smaller than the last by at least one part in this
constexpr size_t kMostSketches = 128;
// A region can overwrite only what its neighbours leave and take in stripes. So in such a sketch a
// large tensor that is handled otherwise counts twice, and as if it moved at this many bytes a
// second.
constexpr double kUnstripedRate = 1e8;
// Steps take memory that the arena could have had. So each is charged this share of the uncut
// graph's time, times its share of the arena.
constexpr double kWorthOfMemory = 0.3;

struct Rules {
  bool streams;
  double fetch_bandwidth;
  int64_t arena;
  bool overwrites = false;
  double uncut_seconds = 0;
};

// A segment as it would run in an arena of some size.
struct SizedSegment {
  const Segment* segment = nullptr;
  int64_t bytes = 0;
  int64_t refetched = 0;
  bool overwrites = false;
  double seconds = 0;
  double arrival = kNever;  // from the start of the graph, with all that is charged
};

// If it is more than one part in `minor` of the arena.
int64_t unstriped_bytes(const Segment& segment, const Rules& rules, int64_t minor) {
  const bool counts = rules.overwrites && segment.unstriped_bytes * minor > rules.arena;
  return counts ? segment.unstriped_bytes : 0;
}

SizedSegment leg_of(const Segment& segment, const Rules& rules) {
  SizedSegment leg{&segment, rules.streams ? segment.holding_bytes : segment.resident_bytes};
  leg.seconds = segment.seconds;
  if (rules.overwrites) leg.bytes += segment.joined_bytes + unstriped_bytes(segment, rules, 4);
  // Not only where it must: that costs little, and pieces need some room to be placed.
  if (rules.overwrites && segment.overwritten_bytes > 0 && leg.bytes > rules.arena / 4 * 3) {
    leg.overwrites = true;
    leg.bytes -= segment.overwritten_bytes;
    leg.seconds += segment.overwriting_seconds;
  }
  if (leg.bytes > rules.arena && rules.streams) {
    leg.bytes -= segment.holding_bytes - segment.refetching_bytes;
    leg.refetched = segment.refetched;
  }
  return leg;
}

std::optional<Sketch> fastest_path(const std::vector<const Segment*>& segments, int nodes,
                                   const Rules& rules) {
  std::vector<SizedSegment> arrivals(nodes + 1);
  arrivals[0].arrival = 0;
  const double step_charge = kWorthOfMemory * rules.uncut_seconds * kStepBytes /
                             static_cast<double>(std::max(rules.arena, kMiB));
  for (const Segment* segment : segments) {
    SizedSegment& best = arrivals[segment->region.end];
    const double start =
        arrivals[segment->region.begin].arrival + step_charge * static_cast<double>(segment->steps);
    if (start + segment->seconds >= best.arrival) continue;
    SizedSegment leg = leg_of(*segment, rules);
    leg.arrival = start + leg.seconds + static_cast<double>(leg.refetched) / rules.fetch_bandwidth;
    leg.arrival += static_cast<double>(unstriped_bytes(*segment, rules, 8)) / kUnstripedRate;
    if (leg.bytes <= rules.arena && leg.arrival < best.arrival) best = leg;
  }
  if (arrivals.back().segment == nullptr) return std::nullopt;

  Sketch sketch{.streams = rules.streams};
  for (const SizedSegment* leg = &arrivals.back(); leg->segment != nullptr;
       leg = &arrivals[leg->segment->region.begin]) {
    if (leg->segment->parts > 1) {
      sketch.regions.emplace_back(leg->segment->region).overwrites = leg->overwrites;
    }
    sketch.arena_bytes = std::max(sketch.arena_bytes, leg->bytes);
    sketch.refetched_bytes += leg->refetched;
    sketch.steps += leg->segment->steps;
    sketch.seconds += leg->seconds;
  }
  std::reverse(sketch.regions.begin(), sketch.regions.end());
  return sketch;
}

}  // namespace

std::vector<Sketch> draw_sketches(std::span<const Segment> all, bool streams, bool overwrites,
                                  double fetch_bandwidth) {
  std::vector<const Segment*> segments;
  for (const Segment& segment : all) segments.push_back(&segment);
  std::vector<Sketch> sketches;
  Rules rules{streams, fetch_bandwidth, std::numeric_limits<int64_t>::max() / 8, overwrites};
  for (const Segment& segment : all)
    rules.uncut_seconds += segment.parts == 1 ? segment.seconds : 0;
  for (size_t drawn = 0; drawn < kMostSketches && !all.empty(); ++drawn) {
    std::erase_if(segments, [&](const Segment* segment) {
      const int64_t least = streams ? segment->refetching_bytes : segment->resident_bytes;
      return least - (overwrites ? segment->overwritten_bytes - segment->joined_bytes : 0) >
             rules.arena;
    });
    std::optional<Sketch> sketch = fastest_path(segments, all.back().region.end, rules);
    if (!sketch) break;
    rules.arena = sketch->arena_bytes - sketch->arena_bytes / kFall - 1;
    const auto does_overwrite = [](const Region& region) { return region.overwrites; };
    if (overwrites &&
        std::none_of(sketch->regions.begin(), sketch->regions.end(), does_overwrite)) {
      continue;
    }
    sketches.push_back(*std::move(sketch));
  }
  return sketches;
}

}  // namespace tare::plan
