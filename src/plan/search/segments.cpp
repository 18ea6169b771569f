#include "plan/search/segments.h"

#include <algorithm>
#include <bit>

#include "plan/memory/arena.h"
#include "plan/memory/streaming.h"

namespace tare::plan {
namespace {

// These bound the work, so that it grows no faster than the graph.
constexpr int kLongestRegion = 64;  // nodes
constexpr int kMostEnds = 256;      // at which regions of several nodes may end
constexpr double kSlowest = 4;      // times the whole layers' time, beyond which parts are no use
constexpr int64_t kPartCounts[] = {2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128};
// Parts are never taken to be faster than the whole, whatever rounding in a backend's model says.
constexpr double kLeastOverhead = 1.002;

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

int64_t window_bytes(const Value& value, const Box& window) {
  int64_t bytes = size_of(value.type);
  for (const Range& range : window) bytes *= range.end.at_max() - range.begin.at_max();
  return bytes;
}

double fraction(int64_t part, int64_t all) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(all, 1));
}

int64_t scaled(int64_t bytes, double factor) {
  return static_cast<int64_t>(static_cast<double>(bytes) * factor);
}

struct Context {
  const Graph& graph;
  const Formats formats;
  const Uncut uncut;
  const std::vector<int> last_readers;
  TileCosts& costs;
};

// Grows a region backwards from its end, following one typical part.
class Sweep {
 public:
  Sweep(const Context& context, const Region& region)
      : context_(context),
        graph_(context.graph),
        segment_{.region = region, .parts = part_count(graph_, region)},
        part_(graph_, context.last_readers, region,
              region.axis == 0 ? 0 : (segment_.parts - 1) / 2) {
    const Shape& shape = graph_[graph_.nodes[region.end - 1].outputs[0]].shape;
    // A short last part saves arithmetic, but not the cost of starting its steps.
    const double full_parts = fraction(shape[region.axis].at_max(), region.step);
    repeats_ = 0.75 * full_parts + 0.25 * static_cast<double>(segment_.parts);
  }

  // Takes in the node before the region. False if that is impossible or pointless.
  bool grow() {
    const int index = --segment_.region.begin;
    const std::optional<Part::Task> task = part_.add(index);
    if (!task) return false;
    const Node& node = graph_.nodes[index];
    const Value& output = graph_[node.outputs[0]];
    const double share = fraction(window_bytes(output, task->window), bytes_of(output));
    if (share == 1 && is_step(node)) return false;
    local_.push_back(0);
    weights_.push_back(0);
    track_values(index, *task);
    if (is_step(node)) add_step(index, *task, share);
    for (const Block& block : context_.uncut.born[index]) {
      if (block.last >= segment_.region.end) yielded_ += block.bytes;
    }
    sum_up();
    return segment_.seconds <= kSlowest * whole_seconds_ || whole_seconds_ == 0;
  }

  const Segment& segment() const { return segment_; }
  // Whether the parts are so small beside what stays whole that smaller ones would gain nothing.
  bool is_fine_enough() const { return (segment_.refetching_bytes - outside_) * 12 < outside_; }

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

  int slot(int node) const { return segment_.region.end - 1 - node; }

  void hold(int64_t bytes, int first, int last) {
    for (int node = first; node <= last; ++node) local_[slot(node)] += bytes;
  }

  void add_copy(int64_t bytes) {
    segment_.steps += segment_.parts;
    segment_.seconds += repeats_ * context_.costs.copy_seconds(bytes);
  }

  // The Local in which a node's output lies.
  int place_output(int index, const Part::Task& task, const Use& use) {
    const int last = std::max(use.last, index);
    const Value& output = graph_[graph_.nodes[index].outputs[0]];
    const int64_t bytes = window_bytes(output, task.window);
    if (use.concat >= 0 && use.window == task.window && !task.yield) {
      Local& concat = locals_[use.concat];
      hold(concat.bytes, index, concat.first - 1);
      hold(concat.bytes, concat.last + 1, last);
      concat = {concat.bytes, index, std::max(concat.last, last)};
      // The copy that was counted when the Concat was taken in is not needed after all.
      segment_.steps -= segment_.parts;
      segment_.seconds -= repeats_ * context_.costs.copy_seconds(bytes);
      return use.concat;
    }
    const bool in_place = task.yield == task.window;
    if (task.yield && !in_place) add_copy(window_bytes(output, *task.yield));
    locals_.push_back({in_place ? 0 : bytes, index, last});
    hold(locals_.back().bytes, index, last);
    return static_cast<int>(locals_.size()) - 1;
  }

  void track_values(int index, const Part::Task& task) {
    const Node& node = graph_.nodes[index];
    const Use use = uses_[node.outputs[0]];
    const int last = node.op->is_view() ? std::max(use.last, index) : index;
    for (ValueId read : reads_of(node)) uses_[read].last = std::max(uses_[read].last, last);
    if (node.op->is_view()) return;
    const int local = place_output(index, task, use);
    if (!is_concat(node)) return;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      add_copy(window_bytes(graph_[node.inputs[i]], task.tile.inputs[i]));
      Use& part = uses_[node.inputs[i]];
      if (part.concat < 0) part = {part.last, local, task.tile.inputs[i]};
    }
  }

  // The share of a node's constant inputs that the part reads.
  double weight_share(const Node& node, const Part::Task& task) const {
    int64_t read = 0;
    int64_t all = 0;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value& input = graph_[node.inputs[i]];
      if (!input.constant) continue;
      read += window_bytes(input, task.tile.inputs[i]);
      all += bytes_of(input);
    }
    return all == 0 ? 1 : fraction(read, all);
  }

  void add_step(int index, const Part::Task& task, double share) {
    const Uncut::Cost& whole = context_.uncut.nodes[index];
    const TileCosts::Cost cost = context_.costs.of(graph_, context_.formats, index, task);
    const int64_t converted = scaled(whole.converted, share);
    const double seconds =
        cost.seconds + (converted > 0 ? context_.costs.copy_seconds(converted) : 0);
    segment_.seconds += kLeastOverhead * std::max(repeats_ * seconds, whole.seconds);
    segment_.steps += segment_.parts * whole.steps;
    whole_seconds_ += whole.seconds;
    local_.back() += cost.scratch_bytes + converted;

    const double read = weight_share(graph_.nodes[index], task);
    weights_.back() = scaled(whole.weights, read);
    if (read == 1) segment_.shared_weights += whole.weights;
    if (read < 1) largest_slice_ = std::max(largest_slice_, weights_.back());
  }

  void sum_up() {
    outside_ = context_.uncut.crossing[segment_.region.begin] + yielded_;
    int64_t most = 0;
    int64_t most_with_weights = 0;
    for (size_t i = 0; i < local_.size(); ++i) {
      most = std::max(most, local_[i]);
      most_with_weights = std::max(most_with_weights, local_[i] + weights_[i]);
    }
    segment_.resident_bytes = outside_ + most;
    segment_.holding_bytes = outside_ + most + segment_.shared_weights + largest_slice_;
    segment_.refetching_bytes = outside_ + most_with_weights;
  }

  const Context& context_;
  const Graph& graph_;
  Segment segment_;
  Part part_;
  double repeats_ = 1;        // how many typical parts take as long as all of them
  double whole_seconds_ = 0;  // of the same nodes, uncut
  int64_t yielded_ = 0;       // what the region computes for later nodes
  int64_t outside_ = 0;       // that, and all that was alive before
  int64_t largest_slice_ = 0;
  std::vector<int64_t> local_;    // by slot()
  std::vector<int64_t> weights_;  // by slot()
  std::vector<Local> locals_;
  std::unordered_map<ValueId, Use> uses_;
};

// Rounded to a power of two times a small number, so that parts stay alike through strides, and
// slices of the innermost axis stay aligned and fill a kernel's tiles.
int64_t step_for(int64_t extent, int64_t parts, bool is_innermost) {
  const int64_t step = ceil_div(extent, parts);
  int64_t unit = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(step / 8)));
  if (is_innermost) unit = std::max<int64_t>(unit, step > 48 ? 64 : 16);
  return round_up(step, std::max<int64_t>(unit, 1));
}

bool is_worth_cutting(const Shape& shape, int axis) {
  if (!shape[axis].is_constant()) return axis == 0;
  // Columns are for images whose rows will not do.
  const bool is_columns = shape.size() >= 4 && axis + 1 == shape.size();
  return !is_columns || !shape[axis - 1].is_constant() ||
         shape[axis].constant() > 2 * shape[axis - 1].constant();
}

void add_regions(const Context& context, int end, int longest, std::vector<Segment>& segments) {
  const ValueId output = context.graph.nodes[end - 1].outputs[0];
  const Shape& shape = context.graph[output].shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!is_worth_cutting(shape, axis)) continue;
    const bool is_innermost = axis > 0 && axis == context.formats.natural_order(output).back();
    int64_t previous = shape[axis].at_max();
    for (int64_t parts : kPartCounts) {
      const int64_t step = step_for(shape[axis].at_max(), parts, is_innermost);
      if (step >= previous) continue;
      previous = step;
      Sweep sweep(context, {end, end, axis, step});
      bool finer_may_help = false;
      for (int length = 0; length < std::min(end, longest) && sweep.grow(); ++length) {
        if (sweep.segment().steps > 0) segments.push_back(sweep.segment());
        finer_may_help |= !sweep.is_fine_enough();
      }
      if (!finer_may_help) break;
    }
  }
}

// Regions are best ended where little is alive. In a long graph, only at the best such places.
std::vector<bool> find_ends(const std::vector<int64_t>& crossing) {
  const int count = static_cast<int>(crossing.size()) - 1;
  const int stride = static_cast<int>(ceil_div(count, kMostEnds));
  std::vector<bool> ends(count + 1);
  for (int first = 1; first <= count; first += stride) {
    const auto group = crossing.begin() + first;
    const auto end = std::min_element(group, group + std::min(stride, count + 1 - first));
    const bool is_summit = end + 1 != crossing.end() && *end > end[-1] && *end > end[1];
    ends[end - crossing.begin()] = !is_summit;
  }
  return ends;
}

}  // namespace

std::vector<Segment> find_segments(const Graph& graph, Plan plan, const Backend& backend,
                                   TileCosts& costs) {
  const Context context{graph, Formats(graph, backend), measure(graph, std::move(plan)),
                        last_readers(graph), costs};
  const std::vector<bool> ends = find_ends(context.uncut.crossing);
  std::vector<Segment> segments;
  for (int end = 1; end <= graph.nodes.size(); ++end) {
    const Uncut::Cost& cost = context.uncut.nodes[end - 1];
    const int64_t streaming = cost.live + cost.weights;
    segments.push_back(
        {{end - 1, end}, 1, cost.steps, cost.seconds, cost.live, streaming, streaming});
    if (ends[end]) {
      add_regions(context, end, kLongestRegion, segments);
    } else if (cost.weights * 4 > cost.live) {
      add_regions(context, end, 1, segments);
    }
  }
  return segments;
}

}  // namespace tare::plan
