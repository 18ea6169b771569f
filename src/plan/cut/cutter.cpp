#include "plan/cut/cutter.h"

#include <algorithm>
#include <map>

#include "graph/ops/concat.h"
#include "graph/ops/slice.h"
#include "plan/cut/clipping.h"
#include "plan/cut/pieces.h"
#include "plan/cut/schedule.h"
#include "plan/cut/sums.h"
#include "plan/lower/formats.h"

namespace tare::plan {
namespace {

constexpr int64_t kLongestWarmUp = 64;  // parts

// One part of one pass, worked out.
struct Round {
  Part part;
  std::vector<Part::Work> works = {};  // by node of the region
  // For each value that later parts read, the first position on each axis that they do.
  std::unordered_map<ValueId, Dims> read_later = {};
};

// All that a region computes. It is worked out before any node is added, as it may fail.
class Rounds {
 public:
  Rounds(const Graph& graph, const Flow& flow, const Region& region)
      : graph_(graph), region_(region), schedule_(graph, flow, region) {}

  bool work_out(int64_t parts) {
    roles_.resize(region_.end - region_.begin);
    for (int index = region_.end - 1; index >= region_.begin; --index) {
      const std::optional<Schedule::Entry> entry = schedule_.add(index);
      if (!entry) return false;
      roles_[index - region_.begin] = entry->role;
    }
    passes_.resize(schedule_.passes());
    for (int pass = 0; pass < schedule_.passes(); ++pass) {
      progress_.clear();
      if (region_.carries && !warm_up(pass)) return false;
      for (int64_t number = 0; number < parts; ++number) {
        if (!walk(start(pass, number))) return false;
      }
      if (region_.carries) note_later_reads(passes_[pass]);
    }
    return true;
  }

  const Grid& grid() const { return schedule_.grid(); }
  const Role& role(int node) const { return roles_[node - region_.begin]; }
  const std::vector<std::deque<Round>>& passes() const { return passes_; }

 private:
  Round& start(int pass, int64_t number) {
    Progress* progress = region_.carries ? &progress_ : nullptr;
    passes_[pass].push_back({Part(graph_, grid(), pass, number, progress)});
    return passes_[pass].back();
  }

  bool walk(Round& round) const {
    round.works.resize(roles_.size());
    for (int index = region_.end - 1; index >= region_.begin; --index) {
      std::optional<Part::Work> work = round.part.add(graph_.nodes[index], role(index));
      if (!work) return false;
      round.works[index - region_.begin] = *std::move(work);
    }
    return true;
  }

  // The first part needs the early layers far ahead of the late ones. Parts that come before it get
  // them there a stripe at a time.
  bool warm_up(int pass) {
    struct Front {
      ValueId value;
      Box window;
      int64_t axis;
      int64_t advance;
    };
    std::vector<Front> fronts;
    int64_t rounds = 0;
    for (int index = region_.begin; index < region_.end; ++index) {
      const ValueId value = graph_.nodes[index].outputs[0];
      const Shape& shape = graph_[value].shape;
      const std::span<const Box> first = schedule_.leading(pass).wanted(value);
      const std::span<const Box> second = schedule_.typical(pass).wanted(value);
      if (role(index).kind != Role::Kind::kStriped || first.empty() || second.empty()) continue;
      if (!is_carried(graph_, graph_.nodes[index])) continue;
      const Box& window = first.back();
      const auto axis =
          std::mismatch(window.begin(), window.end(), second.back().begin()).first - window.begin();
      if (axis == window.size() || window[axis].begin != 0 || !is_fixed(window, shape)) continue;
      fronts.push_back({value, window, axis, grid().advance(shape[axis])});
      rounds = std::max(rounds, window[axis].end.at_max() / fronts.back().advance - 1);
    }
    for (int64_t ahead = std::min(rounds, kLongestWarmUp); ahead > 0; --ahead) {
      Round& round = start(pass, -1);
      for (auto [value, window, axis, advance] : fronts) {
        const int64_t end = window[axis].end.at_max() - ahead * advance;
        if (end <= 0) continue;
        const Dim& extent = graph_[value].shape[axis];
        window[axis] = {clip(std::max<int64_t>(end - advance, 0), extent), clip(end, extent)};
        if (end < 2 * advance || ahead == kLongestWarmUp) window[axis].begin = 0;
        if (!round.part.want(value, window)) return false;
      }
      if (!walk(round)) return false;
    }
    return true;
  }

  void note_later_reads(std::deque<Round>& rounds) const {
    std::unordered_map<ValueId, Dims> lowest;
    for (auto round = rounds.rbegin(); round != rounds.rend(); ++round) {
      round->read_later = lowest;
      for (int index = region_.begin; index < region_.end; ++index) {
        const ValueId value = graph_.nodes[index].outputs[0];
        for (const Box& window : round->part.wanted(value)) {
          Dims& first = lowest.try_emplace(value, window.size(), INT64_MAX).first->second;
          for (size_t axis = 0; axis < window.size(); ++axis) {
            first[axis] = std::min(first[axis], window[axis].begin.at_max());
          }
        }
      }
    }
  }

  const Graph& graph_;
  Region region_;
  Schedule schedule_;
  std::vector<Role> roles_;
  std::vector<std::deque<Round>> passes_;
  Progress progress_;
};

// Builds the parts of regions of `from` into `to`, which starts with the same values.
class Cutter {
 public:
  explicit Cutter(const Graph& from)
      : from_(from), flow_(from), to_(from), pieces_(to_), overwritten_(from.nodes.size() + 1) {
    to_.nodes.clear();
  }

  Graph cut(std::span<const Region> regions) && {
    for (const Region& region : regions) {
      if (!region.overwrites || !is_valid(region)) continue;
      std::fill(overwritten_.begin() + region.begin, overwritten_.begin() + region.end, true);
    }
    int next = 0;
    for (const Region& region : regions) {
      if (!is_valid(region)) continue;
      Rounds rounds(from_, flow_, region);
      if (rounds.grid().parts() < 2 || !rounds.work_out(rounds.grid().parts())) continue;
      while (next < region.begin) append_whole(from_.nodes[next++]);
      append_passes(region, rounds);
      for (auto& [index, shares] : std::exchange(shares_, {})) {
        yield(region, rounds, index, shares);
      }
      next = region.end;
    }
    while (next < from_.nodes.size()) append_whole(from_.nodes[next++]);
    return std::move(to_);
  }

  std::optional<Graph> cut_first(const Region& region) && {
    Rounds rounds(from_, flow_, region);
    if (!rounds.work_out(1)) return std::nullopt;
    append_passes(region, rounds);
    for (const auto& [node, shares] : shares_) {
      for (Graph::Port& output : to_.outputs) {
        if (output.value == from_.nodes[node].outputs[0]) output.value = shares[0].value;
      }
    }
    return std::move(to_);
  }

 private:
  struct Share {
    ValueId value;
    Box window;
  };

  // The regions of one part of a batch are tried on the others, which need not be quite alike.
  bool is_valid(const Region& region) const {
    if (region.end > from_.nodes.size()) return false;
    const Node& last = from_.nodes[region.end - 1];
    if (last.outputs.empty() || (region.sums && summed_axes(from_, last).empty())) return false;
    return region.axis + (region.columns > 1 ? 1 : 0) < from_[lead_of(from_, region)].rank();
  }

  void append_whole(const Node& node) {
    for (const ValueId read : reads_of(node)) pieces_.make_whole(read, node.sources);
    to_.nodes.push_back(node);
  }

  void append_passes(const Region& region, const Rounds& rounds) {
    for (int pass = static_cast<int>(rounds.passes().size()) - 1; pass >= 0; --pass) {
      std::map<int, RunningTotal> totals;
      for (int index = region.begin; index < region.end; ++index) {
        const Role& role = rounds.role(index);
        if (role.pass != pass) continue;
        if (role.kind == Role::Kind::kWhole) append_whole(from_.nodes[index]);
        if (role.kind == Role::Kind::kSummed) totals.try_emplace(index, to_, from_.nodes[index]);
      }
      for (const Round& round : rounds.passes()[pass]) append_round(region, round, totals);
      for (auto& [index, total] : totals) {
        const Node& node = from_.nodes[index];
        for (const ValueId operand : node.operands) pieces_.make_whole(operand, node.sources);
        total.finish();
      }
      for (int index = region.begin; index < region.end; ++index) {
        pieces_.forget(from_.nodes[index].outputs[0]);
      }
    }
  }

  void append_round(const Region& region, const Round& round, std::map<int, RunningTotal>& totals) {
    for (int index = region.begin; index < region.end; ++index) {
      const Node& node = from_.nodes[index];
      const Part::Work& work = round.works[index - region.begin];
      for (const Part::Task& task : work.tasks) {
        Node part = part_node(node, task, round.part);
        if (const auto total = totals.find(index); total != totals.end()) {
          total->second.add(part.op, part.inputs);
          continue;
        }
        const ValueId output = node.outputs[0];
        keep(node, append_node(to_, std::move(part), part_of(from_[output], task.window)),
             task.window, round);
      }
      if (work.yield) shares_[index].push_back({share(node, work, round.part), *work.yield});
    }
    pieces_.end_part();
  }

  Node part_node(const Node& node, const Part::Task& task, const Part& part) {
    Node result = node;
    result.op = task.tile.op;
    result.epilogue = task.tile.epilogue;
    result.inputs.clear();
    result.operands.clear();
    size_t number = 0;
    const auto read = [&](ValueId value, const Box& window, std::vector<ValueId>& reads) {
      const Box& hull = task.hull(number++);
      if (is_void(hull)) return;  // a part of a Concat that lies outside the window
      reads.push_back(pieces_.read(value, window, hull, part.wanted(value), node.sources));
    };
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      read(node.inputs[i], task.tile.inputs[i], result.inputs);
    }
    for (size_t i = 0; i < task.tile.operands.size(); ++i) {
      read(node.operands[i], task.tile.operands[i], result.operands);
    }
    return result;
  }

  // The few rows that later parts read are copied out, so that the rest can die.
  void keep(const Node& node, ValueId piece, const Box& window, const Round& round) {
    using enum Pieces::Lifetime;
    const ValueId value = node.outputs[0];
    const Shape& shape = from_[value].shape;
    const auto later = round.read_later.find(value);
    if (later == round.read_later.end() || !is_carried(from_, node) || !is_fixed(window, shape)) {
      return pieces_.add(value, piece, window, kPart);
    }
    Box tail = window;
    for (size_t axis = 0; axis < tail.size(); ++axis) {
      if (later->second[axis] <= tail[axis].begin.at_max()) continue;
      tail[axis].begin = clip(later->second[axis], shape[axis]);
    }
    int64_t held = 0;  // along with the piece
    for (const Box& wanted : round.part.wanted(value)) {
      if (contains(wanted, window)) held = volume(wanted);
    }
    if (!is_void(tail) && 3 * volume(tail) >= 2 * held) {
      return pieces_.add(value, piece, window, kPartOnward);
    }
    if (!is_void(tail)) {
      const ValueId rows = pieces_.slice(value, piece, window, tail, node.sources);
      pieces_.add(value, append_copy(to_, rows, node.sources), tail, kKept);
    }
    pieces_.add(value, piece, window, kPart);
  }

  // A share that is cut from something larger is copied out, so that the larger thing can die.
  ValueId share(const Node& node, const Part::Work& work, const Part& part) {
    const ValueId output = node.outputs[0];
    const Box& window = work.yield.value();
    const std::span<const Box> wanted = part.wanted(output);
    const ValueId value = pieces_.read(output, window, window, wanted, node.sources);
    const bool is_own = work.tasks.size() == 1 && work.tasks[0].window == window &&
                        wanted[0] == window && node.op->as<ops::Slice>() == nullptr;
    return is_own ? value : append_copy(to_, value, node.sources);
  }

  void yield(const Region& region, const Rounds& rounds, int index,
             const std::vector<Share>& shares) {
    const Node& node = from_.nodes[index];
    const ValueId output = node.outputs[0];
    const int reader = flow_.last_readers[output];
    const bool is_port = reader == from_.nodes.size();
    if (region.columns == 1 && !is_port && (region.overwrites || overwritten_[reader])) {
      for (const auto& [value, window] : shares) {
        pieces_.add(output, value, window, Pieces::Lifetime::kKept);
      }
      return;
    }
    const int axis = rounds.role(index).axis;
    const auto concat = [&](int along) {
      return Node{.op = make_op<ops::Concat>({along}), .sources = node.sources};
    };
    Node all = concat(region.columns > 1 ? axis + 1 : axis);
    for (auto next = shares.begin(); next != shares.end() && region.columns > 1;) {
      Box window = whole(from_[output].shape);
      window[axis + 1] = next->window[axis + 1];
      Node column = concat(axis);
      for (; next != shares.end() && next->window[axis + 1] == window[axis + 1]; ++next) {
        column.inputs.push_back(next->value);
      }
      all.inputs.push_back(append_node(to_, std::move(column), part_of(from_[output], window)));
    }
    for (size_t i = 0; i < shares.size() && region.columns == 1; ++i) {
      all.inputs.push_back(shares[i].value);
    }
    all.outputs = node.outputs;
    to_.nodes.push_back(std::move(all));
  }

  const Graph& from_;
  const Flow flow_;
  Graph to_;
  Pieces pieces_;
  std::vector<bool> overwritten_;             // by node: whether its region overwrites
  std::map<int, std::vector<Share>> shares_;  // by the node whose output they make up
};

}  // namespace

Graph cut_regions(const Graph& graph, std::span<const Region> regions) {
  return regions.empty() ? graph : Cutter(graph).cut(regions);
}

std::optional<Graph> first_part(const Graph& graph, const Region& region) {
  return Cutter(graph).cut_first(region);
}

CutSummary summarise(const Graph& graph, const Flow& flow, const Region& region) {
  CutSummary summary{region.is_of_batch() ? CutSummary::Kind::kBatch : CutSummary::Kind::kStripes};
  Schedule schedule(graph, flow, region);
  for (int index = region.end - 1; index >= region.begin; --index) {
    const Node& node = graph.nodes[index];
    const std::optional<Schedule::Entry> entry = schedule.add(index);
    if (!entry) break;
    int passes = 0;
    for (const Part::Work& work : entry->works) {
      if (work.tasks.empty()) continue;
      ++passes;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const Value& input = graph[node.inputs[i]];
        const int64_t read = volume(work.tasks[0].tile.inputs[i]);
        const int64_t all = volume(whole(input.shape));
        if (input.constant && read < all && read * schedule.grid().parts() < 2 * all) {
          summary.kind = CutSummary::Kind::kWeights;
        }
      }
    }
    summary.layers += static_cast<int>(is_step(node) && passes > 0);
    summary.repeated += static_cast<int>(is_step(node) && passes > 1);
  }
  return summary;
}

}  // namespace tare::plan
