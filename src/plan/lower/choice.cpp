#include "plan/lower/choice.h"

#include <fnmatch.h>

#include <algorithm>
#include <tuple>

#include "base/failure.h"
#include "base/units.h"
#include "plan/lower/key.h"
#include "plan/lower/strides.h"

namespace tare::plan {
namespace {

constexpr double kClose = 1.02;           // times within this factor count as equal
constexpr double kWorthSecondCopy = 2.0;  // of weights, which are otherwise stored once
constexpr size_t kRivalsKept = 4;
constexpr int64_t kChunkBytes = 2 * kMiB;
const std::string kDense;  // the names of layouts
constexpr std::string_view kInFile = "in the file";

// Writes `window`, which is whole from `axis` inwards, a chunk at a time.
void write_dense(const Constant& constant, Box window, int axis, Sink& sink) {
  const int64_t bytes = bytes_of({constant.type(), shape_of(window)});
  if (bytes <= kChunkBytes) {
    if (bytes > 0) sink.write(constant.read(window).bytes());
    return;
  }
  const int64_t extent = constant.dims()[axis];
  const int64_t step = std::max<int64_t>(1, kChunkBytes / (bytes / extent));
  for (int64_t begin = 0; begin < extent; begin += step) {
    window[axis] = {begin, std::min(extent, begin + step)};
    write_dense(constant, window, axis + 1, sink);
  }
}

PackedWeight dense_weights(const ConstantPtr& constant) {
  const Shape shape = to_shape(constant->dims());
  const auto write = [constant, shape](Sink& sink) {
    write_dense(*constant, whole(shape), 0, sink);
  };
  return {.layout = kDense, .bytes = bytes_of({constant->type(), shape}), .write = write};
}

// Calls `take(constant, layout, bytes)` for each constant of the problem.
template <class Take>
void for_each_weight(const Problem& problem, const Tactic& tactic, Take take) {
  for (int i = 0; i < problem.output_view(); ++i) {
    const Strided& view = problem.view(i);
    if (!view.constant) continue;
    const auto packed = std::find_if(tactic.weights.begin(), tactic.weights.end(),
                                     [&](const PackedWeight& weight) { return weight.view == i; });
    if (packed == tactic.weights.end()) {
      take(view.constant, kDense, bytes_of(view));
    } else {
      take(view.constant, packed->layout, packed->bytes);
    }
  }
}

// Declines the tactics that fail `passes`, unless none would be left.
template <class Test>
void narrow(std::vector<Tactic>& tactics, const char* reason, Test passes) {
  const auto stays = [&](const Tactic& tactic) {
    return tactic.declined.empty() && passes(tactic);
  };
  if (std::none_of(tactics.begin(), tactics.end(), stays)) return;
  for (Tactic& tactic : tactics) {
    if (tactic.declined.empty() && !passes(tactic)) tactic.declined = reason;
  }
}

template <class Measure>
auto least(const std::vector<Tactic>& tactics, Measure measure) {
  auto best = std::numeric_limits<decltype(measure(tactics[0]))>::max();
  for (const Tactic& tactic : tactics) {
    if (tactic.declined.empty()) best = std::min(best, measure(tactic));
  }
  return best;
}

double fastest(const std::vector<Tactic>& tactics) {
  return least(tactics, [](const Tactic& tactic) { return tactic.seconds; });
}

void apply_rules(std::vector<Tactic>& tactics, const TacticRules& rules) {
  narrow(tactics, "left out by --tactics", [&](const Tactic& tactic) {
    return std::any_of(rules.patterns.begin(), rules.patterns.end(), [&](const std::string& glob) {
      return fnmatch(glob.c_str(), tactic.name.c_str(), 0) == 0;
    });
  });
  narrow(tactics, "enlarges the weights, which takes a budget with room for that",
         [&](const Tactic& tactic) { return rules.may_expand_weights || !tactic.expands_weights; });
  const int64_t limit = std::max(rules.scratch_limit,
                                 least(tactics, [](const Tactic& t) { return t.scratch_bytes; }));
  narrow(tactics, "needs more scratch than the budget leaves",
         [&](const Tactic& tactic) { return tactic.scratch_bytes <= limit; });
}

std::string key_of(const Problem& problem) {
  Key key(*problem.op, problem.epilogue, problem.arithmetic);
  for (const Dim& attribute : problem.op->signature()) key.add(attribute);
  for (const Term& term : problem.epilogue.terms) key.add(term.integer);
  for (int i = 0; i < problem.scratch_view(); ++i) {
    const Strided& view = problem.view(i);
    key.add(view.rank() * 1024 + view.alignment * 16 + static_cast<int>(view.type));
    key.add(reinterpret_cast<intptr_t>(view.constant.get()));
    for (const Dim& extent : view.shape) key.add(extent);
    for (const Dim& stride : view.strides) key.add(stride);
  }
  return std::move(key.bytes);
}

// Those that could have run come first, by time.
std::vector<Step::Rival> rivals_of(const std::vector<Tactic>& tactics, const Tactic& winner) {
  std::vector<Step::Rival> rivals;
  for (const Tactic& tactic : tactics) {
    if (&tactic == &winner) continue;
    rivals.push_back({tactic.name, static_cast<float>(tactic.seconds), tactic.declined});
  }
  std::stable_sort(rivals.begin(), rivals.end(), [](const Step::Rival& a, const Step::Rival& b) {
    return std::pair(a.seconds == 0, a.seconds) < std::pair(b.seconds == 0, b.seconds);
  });
  rivals.resize(std::min(rivals.size(), kRivalsKept));
  return rivals;
}

}  // namespace

PackedWeight weights_in_file(const ConstantPtr& constant) {
  PackedWeight weight = dense_weights(constant);
  weight.layout = kInFile;
  return weight;
}

int WeightStore::dense(const ConstantPtr& constant, const std::string& name) {
  return packed(constant, dense_weights(constant), name);
}

int WeightStore::packed(const ConstantPtr& constant, const PackedWeight& weight,
                        const std::string& name) {
  const auto [entry, is_new] = buffers_[constant].try_emplace(weight.layout);
  if (is_new) {
    const Space space = weight.layout == kInFile ? Space::kStreamed : Space::kWeights;
    entry->second =
        plan_.add_buffer({.name = name, .space = space, .bytes = weight.bytes}, weight.write);
  }
  return entry->second;
}

int64_t WeightStore::repeated_bytes(const Problem& problem, const Tactic& tactic) const {
  int64_t total = 0;
  for_each_weight(problem, tactic, [&](const auto& constant, const auto& layout, int64_t bytes) {
    const auto layouts = buffers_.find(constant);
    if (layouts != buffers_.end() && !layouts->second.contains(layout)) total += bytes;
  });
  return total;
}

const Choice& Chooser::choose(const Problem& problem) {
  std::string key = key_of(problem);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  return known_[std::move(key)] =
             choose_tactic(problem, backend_.tactics(problem), rules_, &stored_);
}

int64_t weight_bytes(const Problem& problem, const Tactic& tactic) {
  int64_t total = 0;
  for_each_weight(problem, tactic,
                  [&](const auto&, const auto&, int64_t bytes) { total += bytes; });
  return total;
}

Choice choose_tactic(const Problem& problem, std::vector<Tactic> tactics, const TacticRules& rules,
                     const WeightStore* stored) {
  if (std::ranges::none_of(tactics, [](const Tactic& tactic) { return tactic.declined.empty(); })) {
    std::string reasons;
    for (const Tactic& tactic : tactics) {
      reasons += fmt::format("\n  {}: {}", tactic.name, tactic.declined);
    }
    fail(ErrorCode::kUnsupported, "no kernel can run this {} on the target{}{}", problem.op->name(),
         reasons.empty() ? "" : ":", reasons);
  }
  apply_rules(tactics, rules);
  if (stored != nullptr) {
    const double bearable = fastest(tactics) * kWorthSecondCopy;
    narrow(tactics, "would store its weights a second time", [&](const Tactic& tactic) {
      return (rules.shares_weights || tactic.seconds <= bearable) &&
             stored->repeated_bytes(problem, tactic) == 0;
    });
  }

  const double close = fastest(tactics) * kClose;
  const auto rank = [&](const Tactic& tactic) {
    const bool out = !tactic.declined.empty() || tactic.seconds > close;
    const int64_t bytes = out ? 0 : weight_bytes(problem, tactic) + tactic.scratch_bytes;
    return std::tuple(out, bytes, tactic.seconds);
  };
  Tactic& winner = *std::min_element(tactics.begin(), tactics.end(),
                                     [&](auto& a, auto& b) { return rank(a) < rank(b); });
  for (Tactic& tactic : tactics) {
    if (tactic.declined.empty() && tactic.seconds < winner.seconds) {
      tactic.declined = "takes more memory, and is barely faster";
    }
  }
  std::vector<Step::Rival> rivals = rivals_of(tactics, winner);
  const bool could_expand = std::any_of(tactics.begin(), tactics.end(), [&](const Tactic& tactic) {
    return tactic.expands_weights && tactic.seconds < winner.seconds;
  });
  return {std::move(winner), std::move(rivals), could_expand};
}

}  // namespace tare::plan
