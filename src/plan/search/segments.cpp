#include "plan/search/segments.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/units.h"
#include "plan/cut/sums.h"
#include "plan/memory/arena.h"
#include "plan/memory/streaming.h"

namespace tare::plan {
namespace {

// These bound the work, so that it grows no faster than the graph.
constexpr int kLongestRegion = 64;  // nodes that are cut
constexpr int kMostEnds = 256;      // at which regions of several nodes may end
constexpr int64_t kPartCounts[] = {2,  3,  4,  6,   8,   12,  16,   24,
                                   32, 48, 64, 128, 256, 512, 1024, 2048};
constexpr int64_t kTileCounts[] = {64, 256, 1024};
constexpr int64_t kSmallestTile = 8;  // positions on a side
// Dearer means are tried only where the graph holds at least one part in this of its peak.
constexpr int64_t kMinorStretch = 32;
constexpr int64_t kManySteps = 1024;  // from which on their memory counts
constexpr int64_t kMostSteps = 40'000;

Uncut measure(const Graph& graph, Plan plan) {
  const int count = static_cast<int>(graph.nodes.size());
  const Program& program = plan.program;
  Uncut uncut{std::vector<Uncut::Cost>(count), {}, std::vector<std::vector<Block>>(count)};
  mark_lifetimes(plan);
  std::vector<Block> gaps;
  for (Block block : arena_blocks(program)) {
    const bool is_scratch = block.first == block.last;
    block = {plan.origins[block.first].node, plan.origins[block.last].node, block.bytes};
    if (block.first < block.last) {
      uncut.born[block.first].push_back(block);
      gaps.push_back({block.first + 1, block.last, block.bytes});
    } else if (!is_scratch) {
      uncut.nodes[block.first].converted += block.bytes;
    }
  }
  uncut.crossing = live_bytes(gaps, count + 1);

  reuse_in_place(plan);
  const int steps = static_cast<int>(program.steps.size());
  const std::vector<int64_t> live = live_bytes(arena_blocks(program), steps);
  for (int index = 0; index < steps; ++index) {
    Uncut::Cost& cost = uncut.nodes[plan.origins[index].node];
    ++cost.steps;
    cost.seconds += program.steps[index].seconds;
    cost.live = std::max(cost.live, live[index]);
    for (const View& view : program.steps[index].views) {
      const Buffer& buffer = program.buffers[view.buffer];
      if (is_streamable(buffer)) cost.weights += buffer.bytes;
    }
  }
  return uncut;
}

// Rounded to a power of two times a small number, so that parts stay alike through strides, and
// slices of the innermost axis stay aligned and fill a kernel's tiles.
int64_t step_for(int64_t extent, int64_t parts, bool is_innermost) {
  const int64_t step = ceil_div(extent, parts);
  int64_t unit = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(step / 8)));
  if (is_innermost) unit = std::max<int64_t>(unit, step > 48 ? 64 : 16);
  return round_up(step, std::max<int64_t>(unit, 1));
}

// Columns are for images whose rows will not do.
bool is_worth_cutting(const Shape& shape, int axis) {
  const bool is_columns = shape.size() >= 4 && axis + 1 == shape.size();
  return !is_columns || shape[axis].at_max() > 2 * shape[axis - 1].at_max();
}

// Lists the regions that end at one node.
class RegionFinder {
 public:
  RegionFinder(const SweepContext& context, int end, int longest, bool is_major,
               std::vector<Segment>& segments)
      : context_(context), end_(end), longest_(longest), is_major_(is_major), segments_(segments) {}

  void add_all() {
    const Node& last = context_.graph.nodes[end_ - 1];
    if (last.outputs.size() != 1) return;
    for (int axis = 0; axis < context_.graph[last.outputs[0]].rank(); ++axis) {
      add_along({.begin = end_, .end = end_, .axis = axis});
    }
    for (const int axis : summed_axes(context_.graph, last)) {
      add_along({.begin = end_, .end = end_, .axis = axis, .sums = true});
    }
  }

 private:
  struct Outcome {
    bool finer_may_help = false;
    bool has_halo = false;
  };

  Outcome sweep(const Region& region, bool may_repeat) {
    Outcome outcome;
    Sweep sweep(context_, region);
    int64_t uncut = 0;  // the most that the same nodes take whole
    while (sweep.segment().region.begin > 0 && sweep.length() < longest_ && sweep.grow()) {
      const Segment& segment = sweep.segment();
      const Uncut::Cost& whole = context_.uncut.nodes[segment.region.begin];
      uncut = std::max(uncut, whole.live + whole.weights);
      outcome.has_halo |= sweep.has_halo();
      if (sweep.passes() > 1 && !may_repeat) {
        outcome.finer_may_help |= is_major_;
        break;
      }
      const int64_t plan = segment.steps > kManySteps ? segment.steps * kStepBytes : 0;
      if (segment.steps > kMostSteps) break;
      const int64_t least = segment.refetching_bytes - segment.overwritten_bytes;
      if (segment.steps > 0 && (plan == 0 || least + plan < uncut)) segments_.push_back(segment);
      outcome.finer_may_help |=
          sweep.part_bytes() * 12 >= sweep.outside_bytes() && sweep.part_bytes() > 2 * plan;
    }
    return outcome;
  }

  void add_along(Region region) {
    const ValueId lead = lead_of(context_.graph, region);
    const Shape& shape = context_.graph[lead].shape;
    if (!is_worth_cutting(shape, region.axis)) return;
    const std::vector<int>& order = context_.formats.natural_order(lead);  // none for a constant
    const bool is_innermost = region.axis > 0 && !order.empty() && region.axis == order.back();
    const int64_t extent = shape[region.axis].at_max();
    const int64_t granule = granule_of(context_.graph, context_.flow.writers, lead, region.axis);
    bool may_carry = false;
    region.step = extent;
    for (const int64_t parts : kPartCounts) {
      const int64_t step = granule > 1 && granule < extent
                               ? step_for(extent / granule, parts, false) * granule
                               : step_for(extent, parts, is_innermost);
      if (step >= region.step) continue;
      region.step = step;
      const bool is_dear_too =
          is_major_ && (parts > 32 || std::has_single_bit(static_cast<uint64_t>(parts)));
      region.carries = false;
      Outcome outcome = sweep(region, is_dear_too);
      may_carry |= outcome.has_halo && is_major_ && !region.is_of_batch();
      if (may_carry && parts > 4) {
        region.carries = true;
        outcome.finer_may_help |= sweep(region, is_dear_too).finer_may_help;
      }
      if (!outcome.finer_may_help) return;
    }
    if (is_major_ && !region.is_of_batch() && !is_innermost) add_tiles(region, shape);
  }

  // For when even the thinnest stripes are too long.
  void add_tiles(Region region, const Shape& shape) {
    if (region.axis + 1 == shape.size()) return;
    const int64_t height = shape[region.axis].at_max();
    const int64_t width = shape[region.axis + 1].at_max();
    region.carries = false;
    for (const int64_t tiles : kTileCounts) {
      const auto side = static_cast<int64_t>(
          std::bit_floor(static_cast<uint64_t>(std::sqrt(height * width / tiles))));
      if (side < kSmallestTile || 2 * side > std::min(height, width)) continue;
      region.step = side;
      region.columns = width / side;
      if (!sweep(region, true).finer_may_help) return;
    }
  }

  const SweepContext& context_;
  int end_;
  int longest_;
  bool is_major_;
  std::vector<Segment>& segments_;
};

int64_t largest_touched(const Graph& graph, const Node& node) {
  int64_t bytes = 0;
  for (const ValueId id : reads_of(node)) {
    if (!graph[id].constant) bytes = std::max(bytes, bytes_of(graph[id]));
  }
  for (const ValueId id : node.outputs) bytes = std::max(bytes, bytes_of(graph[id]));
  return bytes;
}

// Regions are best ended where little is alive. In a long graph, only at the best such places.
std::vector<bool> find_ends(const std::vector<int64_t>& crossing,
                            const std::vector<int64_t>& touched) {
  const int64_t small =
      std::min(*std::max_element(touched.begin(), touched.end()) / 256, 64 * kKiB);
  std::vector<int> places;
  for (int end = 1; end < crossing.size(); ++end) {
    if (touched[end - 1] > small) places.push_back(end);
  }
  const int64_t stride = ceil_div(std::ssize(places), kMostEnds);
  std::vector<bool> ends(crossing.size());
  for (auto group = places.begin(); group != places.end();) {
    const auto next = group + std::min(stride, places.end() - group);
    const int end =
        *std::min_element(group, next, [&](int a, int b) { return crossing[a] < crossing[b]; });
    // A reduction's few results make no summit.
    const int64_t height = crossing[end] - small;
    ends[end] =
        end + 1 == crossing.size() || height <= crossing[end - 1] || height <= crossing[end + 1];
    group = next;
  }
  return ends;
}

}  // namespace

std::vector<Segment> find_segments(const Graph& graph, Plan plan, const Backend& backend,
                                   TileCosts& costs, bool is_thorough) {
  const SweepContext context{graph, Formats(graph, backend), measure(graph, std::move(plan)),
                             Flow(graph), costs};
  std::vector<int64_t> touched;
  int64_t peak = 0;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    touched.push_back(largest_touched(graph, graph.nodes[index]));
    peak = std::max(peak, context.uncut.nodes[index].live);
  }
  const std::vector<bool> ends = find_ends(context.uncut.crossing, touched);
  std::vector<Segment> segments;
  for (int end = 1; end <= graph.nodes.size(); ++end) {
    const Uncut::Cost& cost = context.uncut.nodes[end - 1];
    const int64_t streaming = cost.live + cost.weights;
    segments.push_back({.region = {end - 1, end},
                        .steps = cost.steps,
                        .seconds = cost.seconds,
                        .resident_bytes = cost.live,
                        .holding_bytes = streaming,
                        .refetching_bytes = streaming,
                        .unstriped_bytes = touched[end - 1]});
    if (ends[end]) {
      const bool is_major =
          is_thorough && std::max(cost.live, touched[end - 1]) * kMinorStretch >= peak;
      RegionFinder(context, end, kLongestRegion, is_major, segments).add_all();
    } else if (cost.weights * 4 > cost.live) {
      RegionFinder(context, end, 1, false, segments).add_all();
    }
  }
  return segments;
}

}  // namespace tare::plan
