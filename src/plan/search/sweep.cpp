#include "plan/search/sweep.h"

#include <algorithm>

#include "plan/cut/sums.h"

namespace tare::plan {
namespace {

// Times the whole layers' time, beyond which parts are no use: in one pass, and in several.
constexpr double kSlowest = 4;
constexpr double kSlowestInPasses = 10;
// Parts are never taken to be faster than the whole, whatever rounding in a backend's model says.
constexpr double kLeastOverhead = 1.002;
constexpr double kNotableHalo = 1.08;  // times what a part would compute with none

int64_t window_bytes(const Value& value, const Box& window) {
  return volume(window) * size_of(value.type);
}

double fraction(int64_t part, int64_t all) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(all, 1));
}

int64_t scaled(int64_t bytes, double factor) {
  return static_cast<int64_t>(static_cast<double>(bytes) * factor);
}

// The share of a node's constant inputs that the part reads.
double weight_share(const Graph& graph, const Node& node, const Part::Task& task) {
  int64_t read = 0;
  int64_t all = 0;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value& input = graph[node.inputs[i]];
    if (!input.constant) continue;
    read += window_bytes(input, task.tile.inputs[i]);
    all += window_bytes(input, whole(input.shape));
  }
  return all == 0 ? 1 : fraction(read, all);
}

}  // namespace

Sweep::Sweep(const SweepContext& context, const Region& region)
    : context_(context),
      graph_(context.graph),
      schedule_(graph_, context.flow, region),
      segment_{.region = region, .parts = schedule_.grid().parts()} {
  const Grid& grid = schedule_.grid();
  // A short last part saves arithmetic, but not the cost of starting its steps.
  const int64_t extent = grid.is_clipped()
                             ? std::max(grid.lead()[region.axis].at_usual(), region.step)
                             : grid.lead()[region.axis].at_max();
  repeats_ = static_cast<double>(region.columns) *
             (0.75 * fraction(extent, region.step) +
              0.25 * static_cast<double>(ceil_div(extent, region.step)));
  // A reduction's result says little of how the large tensors lie.
  const Node& last = graph_.nodes[region.end - 1];
  const bool reduces = !summed_axes(graph_, last).empty();
  const ValueId large = reduces ? last.inputs[0] : last.outputs[0];
  const std::vector<int>& order = context.formats.natural_order(large);
  const auto outermost = std::find_if(order.begin(), order.end(), [&](int axis) {
    return graph_[large].shape[axis].at_max() >= 8;
  });
  is_outermost_ = outermost != order.end() && *outermost == region.axis && region.columns == 1;
}

bool Sweep::grow() {
  const int index = --segment_.region.begin;
  const std::optional<Schedule::Entry> entry = schedule_.add(index);
  if (!entry) return false;
  passes_.resize(schedule_.passes());
  for (Pass& pass : passes_) {
    pass.local.resize(slot(index) + 1);
    pass.weights.resize(slot(index) + 1);
  }
  const Node& node = graph_.nodes[index];
  if (entry->role.kind != Role::Kind::kStriped && !node.op->is_view()) {
    held_ += bytes_of(graph_[node.outputs[0]]) * (entry->role.kind == Role::Kind::kSummed ? 3 : 1);
  }
  whole_seconds_ += context_.uncut.nodes[index].seconds;
  if (entry->role.kind == Role::Kind::kWhole) {
    add_whole(index);
  } else {
    ++length_;
    // Some other part computes it, so this one is no typical one.
    const auto is_idle = [](const Part::Work& work) { return work.tasks.empty(); };
    if (is_step(node) && std::all_of(entry->works.begin(), entry->works.end(), is_idle))
      return false;
    const int64_t shared = shared_weights_;
    for (int pass = 0; pass < passes(); ++pass) {
      const bool is_summed = entry->role.kind == Role::Kind::kSummed;
      if (!add_work(index, pass, entry->works[pass], is_summed)) return false;
    }
    // Passes read the same weights, which are fetched once in any case.
    shared_weights_ = std::min(shared_weights_, shared + context_.uncut.nodes[index].weights);
    segment_.refetched -= shared_weights_ - shared;
    note_inputs(index);
  }
  for (const Block& block : context_.uncut.born[index]) {
    if (block.last >= segment_.region.end) yielded_ += block.bytes;
  }
  sum_up();
  const double slowest = passes() > 1 ? kSlowestInPasses : kSlowest;
  return segment_.seconds <= slowest * whole_seconds_ || whole_seconds_ == 0;
}

void Sweep::hold(Pass& pass, int64_t bytes, int first, int last) const {
  for (int node = first; node <= last; ++node) pass.local[slot(node)] += bytes;
}

// For each part. A negative count takes back what was counted.
void Sweep::add_copies(int64_t bytes, int count) {
  segment_.steps += count * segment_.parts;
  segment_.seconds += count * repeats_ * context_.costs.copy_seconds(bytes);
}

void Sweep::add_whole(int index) {
  const Uncut::Cost& whole = context_.uncut.nodes[index];
  segment_.steps += whole.steps;
  segment_.seconds += kLeastOverhead * whole.seconds;
  largest_slice_ = std::max(largest_slice_, whole.weights);
  passes_[0].weights.back() = whole.weights;
  // A view that strides cannot express is a copy.
  if (graph_.nodes[index].op->is_view() && whole.steps > 0) {
    held_ += bytes_of(graph_[graph_.nodes[index].outputs[0]]);
  }
}

// Counts the rows that wait for later parts, and gives the bytes of the window that this one reads.
int64_t Sweep::carry(ValueId value, int pass, const Part::Task& task) {
  const std::span<const Box> wanted = schedule_.typical(pass).wanted(value);
  Box span = wanted.back();
  for (size_t axis = 0; axis < span.size(); ++axis) span[axis].begin = wanted[0][axis].begin;
  const int64_t fresh = window_bytes(graph_[value], task.window);
  const int64_t waiting = window_bytes(graph_[value], span) - fresh;
  const int64_t joined = window_bytes(graph_[value], wanted.back());
  if (waiting <= 0) return fresh;
  passes_[pass].carried += waiting;
  if (joined > fresh) add_copies(joined - fresh, 2);
  if (wanted.size() == 1) return joined;
  add_copies(fresh);
  return joined + window_bytes(graph_[value], wanted[0]);
}

// The Local in which a node's output lies.
int Sweep::place_output(int index, int number, const Part::Work& work, bool is_summed) {
  Pass& pass = passes_[number];
  const ValueId id = graph_.nodes[index].outputs[0];
  const Value& output = graph_[id];
  const Use use = pass.uses[id];
  const int last = std::max(use.last, index);
  const Part::Task& task = work.tasks.back();
  int64_t bytes = 0;
  for (const Part::Task& each : work.tasks) bytes += window_bytes(output, each.window);
  const int64_t own = bytes;
  if (segment_.region.carries && !is_summed && is_carried(graph_, graph_.nodes[index])) {
    bytes = carry(id, number, task);
  }
  if (use.concat >= 0 && use.window == task.window && bytes == own && !work.yield) {
    Local& concat = pass.locals[use.concat];
    hold(pass, concat.bytes, index, concat.first - 1);
    hold(pass, concat.bytes, concat.last + 1, last);
    concat = {concat.bytes, index, std::max(concat.last, last)};
    add_copies(bytes, -1);  // which was counted when the Concat was taken in
    return use.concat;
  }
  const bool in_place = work.yield == task.window && bytes == own;
  if (work.yield && !in_place) add_copies(window_bytes(output, *work.yield));
  pass.locals.push_back({in_place || is_summed ? 0 : bytes, index, last});
  hold(pass, pass.locals.back().bytes, index, last);
  return static_cast<int>(pass.locals.size()) - 1;
}

bool Sweep::add_work(int index, int number, const Part::Work& work, bool is_summed) {
  const Node& node = graph_.nodes[index];
  const ValueId output = node.outputs[0];
  // If rows are wanted and none are left to compute, the part is no typical one.
  if (work.tasks.empty()) return is_summed || schedule_.typical(number).wanted(output).empty();
  Pass& pass = passes_[number];
  const int last = node.op->is_view() ? std::max(pass.uses[output].last, index) : index;
  for (ValueId read : reads_of(node)) pass.uses[read].last = std::max(pass.uses[read].last, last);
  if (node.op->is_view()) {
    if (context_.uncut.nodes[index].steps == 0) return true;
    // It took a copy when it was whole, and so it will in parts.
    add_copies(window_bytes(graph_[output], work.tasks[0].window));
    hold(pass, window_bytes(graph_[output], work.tasks[0].window), index, last);
    return true;
  }

  const int local = place_output(index, number, work, is_summed);
  for (const Part::Task& task : work.tasks) {
    const double share = is_summed
                             ? 1 / static_cast<double>(segment_.parts)
                             : fraction(window_bytes(graph_[output], task.window),
                                        window_bytes(graph_[output], whole(graph_[output].shape)));
    has_halo_ |= share * static_cast<double>(segment_.parts) > kNotableHalo && share < 1;
    if (is_step(node)) {
      if (share == 1) return false;
      add_step(index, pass, task, share);
      if (is_summed) add_copies(0);  // joins it to the total
      continue;
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (volume(task.hull(i)) == 0) continue;
      add_copies(window_bytes(graph_[node.inputs[i]], task.hull(i)));
      Use& part = pass.uses[node.inputs[i]];
      if (part.concat < 0) part = {part.last, local, task.hull(i)};
    }
  }
  return true;
}

void Sweep::add_step(int index, Pass& pass, const Part::Task& task, double share) {
  const Uncut::Cost& whole = context_.uncut.nodes[index];
  const TileCosts::Cost cost = context_.costs.of(graph_, context_.formats, index, task);
  const int64_t converted = scaled(whole.converted, share);
  const double seconds =
      cost.seconds + (converted > 0 ? context_.costs.copy_seconds(converted) : 0);
  segment_.seconds += kLeastOverhead * std::max(repeats_ * seconds, whole.seconds);
  segment_.steps += segment_.parts * whole.steps;
  pass.local.back() += cost.scratch_bytes + converted;

  const double read = weight_share(graph_, graph_.nodes[index], task);
  pass.weights.back() = scaled(whole.weights, read);
  if (read < 1) {
    largest_slice_ = std::max(largest_slice_, pass.weights.back());
    return;
  }
  shared_weights_ += whole.weights;
  segment_.refetched += whole.weights * segment_.parts;
}

void Sweep::note_inputs(int index) {
  const Node& node = graph_.nodes[index];
  inputs_.erase(node.outputs[0]);
  for (const ValueId read : reads_of(node)) {
    const int writer = context_.flow.writers[read];
    if (writer >= 0 && !is_outermost_) {
      segment_.unstriped_bytes = std::max(segment_.unstriped_bytes, bytes_of(graph_[read]));
    }
    if (writer < 0 || graph_.nodes[writer].op->is_view()) continue;
    for (int pass = 0; pass < passes(); ++pass) {
      int64_t bytes = 0;
      for (const Box& window : schedule_.typical(pass).wanted(read)) {
        bytes += window_bytes(graph_[read], window);
      }
      if (bytes > 0) inputs_[read] = std::max(inputs_[read], bytes);
    }
  }
}

void Sweep::sum_up() {
  int64_t freed = 0;
  int64_t joined = 0;
  for (const auto& [value, bytes] : inputs_) {
    if (bytes >= bytes_of(graph_[value])) continue;
    joined += bytes;
    if (context_.flow.last_readers[value] < segment_.region.end) freed += bytes_of(graph_[value]);
  }
  const int64_t before = context_.uncut.crossing[segment_.region.begin] + held_;
  // An old piece outlives the new one beside it.
  const int64_t turnover =
      std::max<int64_t>(yielded_ - freed, 0) + 2 * std::min(freed, yielded_) / segment_.parts;
  int64_t most = 0;
  int64_t most_with_weights = 0;
  int64_t most_overwriting = 0;
  for (size_t number = 0; number < passes_.size(); ++number) {
    const Pass& pass = passes_[number];
    int64_t local = 0;
    int64_t with_weights = 0;
    for (size_t i = 0; i < pass.local.size(); ++i) {
      local = std::max(local, pass.local[i]);
      with_weights = std::max(with_weights, pass.local[i] + pass.weights[i]);
    }
    const int64_t beside = pass.carried + (number == 0 ? yielded_ : 0);
    most = std::max(most, beside + local);
    most_with_weights = std::max(most_with_weights, beside + with_weights);
    most_overwriting =
        std::max(most_overwriting, pass.carried + (number == 0 ? turnover : 0) + local);
  }
  outside_ = before + yielded_;
  segment_.resident_bytes = before + most;
  segment_.holding_bytes = before + most + shared_weights_ + largest_slice_;
  segment_.refetching_bytes = before + most_with_weights;
  // The gaps that pieces leave do not all fit the next ones.
  segment_.joined_bytes = is_outermost_ ? joined + std::max(joined, yielded_ / segment_.parts) : 0;
  segment_.overwritten_bytes = is_outermost_ ? std::max<int64_t>(most - most_overwriting, 0) : 0;
  segment_.overwriting_seconds = passes() * repeats_ * context_.costs.copy_seconds(joined);
  if (!is_outermost_) segment_.unstriped_bytes = std::max(segment_.unstriped_bytes, yielded_);
  if (segment_.overwritten_bytes > 0) outside_ -= std::min(freed, yielded_);
}

}  // namespace tare::plan
