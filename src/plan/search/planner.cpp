#include "plan/search/planner.h"

#include <algorithm>
#include <set>

#include "base/units.h"
#include "engine/accounting.h"
#include "graph/ops/transpose.h"
#include "plan/cut/cutter.h"
#include "plan/lower/fetch_rows.h"
#include "plan/lower/lower.h"
#include "plan/memory/arena.h"

namespace tare::plan {
namespace {

using Tactics = Variant::Tactics;

// How many sketches are lowered for one question.
constexpr int kMostTried = 12;
constexpr int kEnoughFound = 3;
// Less memory than this is not worth any time, nor a search.
constexpr int64_t kNegligible = kMiB;

// What a plan with no budget may pay for being smaller, as shares of the time: in all, and for
// saving all of the memory. Launches and half-filled waves make small steps dear on a GPU.
struct TradeOff {
  double most;
  double rate;
  double step_seconds;  // charged for each added step, beyond its tactic's estimate
  double doubt;         // by how much a sketch may overstate the time of its lowered plan
};
constexpr TradeOff kCpuTradeOff = {0.03, 0.12, 0, 0.04};
constexpr TradeOff kGpuTradeOff = {0.005, 0.02, 4e-6, 0};

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

// Steps of one name are the parts of one layer.
void number_parts(std::vector<Step>& steps) {
  std::map<std::string, std::pair<int, int>> counts;  // so far, and in all
  for (const Step& step : steps) ++counts[step.name].second;
  for (Step& step : steps) {
    auto& [seen, all] = counts[step.name];
    if (all > 1) step.name += fmt::format(" [{}/{}]", ++seen, all);
  }
}

// In a long plan, most steps copy a few whole rows. As one run each, they take a third less memory.
void flatten_copies(std::vector<Step>& steps) {
  constexpr size_t kLongPlan = 1024;
  if (steps.size() < kLongPlan) return;
  for (Step& step : steps) {
    const auto* call = std::get_if<CpuCall>(&step.call);
    if (call == nullptr || call->operation != "elementwise" || step.views.size() != 2 ||
        call->operands != 1 || call->epilogue.terms.size() != 1) {
      continue;
    }
    const Shape shape = step.views[1].shape;
    const auto in_order = [order = order_of(shape, {step.views[1].strides},
                                            row_major(static_cast<int>(shape.size())))](
                              const Shape& dims) { return ops::permuted(dims, order); };
    const auto is_run = [&](const View& view) {
      return view.shape == shape && is_dense(in_order(shape), in_order(view.strides));
    };
    if (!is_constant(shape) || !is_run(step.views[0]) || !is_run(step.views[1])) continue;
    for (View& view : step.views) {
      view.shape = {element_count(shape)};
      view.strides = {1};
    }
  }
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

Planner::Planner(const Graph& graph, Backend& backend, Program header,
                 std::vector<std::string> patterns)
    : backend_(backend), header_(std::move(header)), patterns_(std::move(patterns)) {
  const bool is_cpu = header_.target.device == Device::kCpu;
  for (Variant& variant : find_variants(graph, is_cpu)) variants_.push_back({std::move(variant)});
  const Plan plain = lowered(0, {});
  const Meter& meter = fitters_.try_emplace({0, {}}, plain.program, backend_).first->second.meter();
  step_bytes_ = meter.bytes_per_step();
  fixed_bytes_ = meter.peak(0, 0) - meter.steps() * step_bytes_;
  add_tactic_variants(plain);
}

void Planner::add_tactic_variants(const Plan& plain) {
  int64_t scratch = 0;
  for (const Step& step : plain.program.steps) {
    if (step.has_scratch) scratch = std::max(scratch, step.views.back().shape[0].at_max());
  }
  const bool may_expand = std::any_of(plain.origins.begin(), plain.origins.end(),
                                      [](const Plan::Origin& step) { return step.could_expand; });
  lean_scratch_ = scratch / 8;
  const bool may_shrink = scratch > kNegligible && scratch * 16 > fitter(0, {}).outline().peak();
  for (size_t i = 0, count = variants_.size(); i < count; ++i) {
    const auto add = [&](Tactics tactics) {
      Variant variant = variants_[i].variant;
      variant.tactics = tactics;
      variants_.push_back({std::move(variant)});
    };
    if (may_shrink) add(Tactics::kLean);
    const Variant& usual = variants_[i].variant;
    if (may_expand && usual.skips->recomputed == 0 && !usual.is_decomposed)
      add(Tactics::kExpanding);
  }
}

TacticRules Planner::rules_for(Tactics tactics) const {
  TacticRules rules{.patterns = patterns_, .may_expand_weights = tactics == Tactics::kExpanding};
  if (tactics == Tactics::kLean) rules.scratch_limit = lean_scratch_;
  return rules;
}

Plan Planner::lowered(int index, const std::vector<Region>& regions) {
  const Variant& variant = variants_[index].variant;
  Plan plan = lower(variant.cut(regions), backend_, rules_for(variant.tactics), header_);
  reuse_in_place(plan);
  number_parts(plan.program.steps);
  // With no code to compile calls are cheap, and the meter need not guess at their size.
  for (size_t i = 0; i < plan.origins.size() && backend_.code_estimate() == 0; ++i) {
    if (plan.origins[i].call)
      plan.program.steps[i].call = std::exchange(plan.origins[i].call, {})();
  }
  flatten_copies(plan.program.steps);
  return plan;
}

Fitter& Planner::fitter(int variant, const std::vector<Region>& regions) {
  if (const auto found = fitters_.find({variant, regions}); found != fitters_.end()) {
    return found->second;
  }
  return fitters_.try_emplace({variant, regions}, lowered(variant, regions).program, backend_)
      .first->second;
}

void Planner::explore(Explored& explored, Search search) {
  if (explored.sketches[search]) return;
  std::vector<Sketch>& sketches = explored.sketches[search].emplace();
  const Variant& variant = explored.variant;
  std::optional<Graph> unit = variant.unit();
  if (!unit || unit->nodes.empty()) return;
  unit->decoding = {};  // so that it has one list of steps
  const TacticRules rules = rules_for(variant.tactics);
  Plan plan = lower(*unit, backend_, rules, header_);
  explored.weight_bytes = explored.streamable_bytes = 0;
  for (const Buffer& buffer : plan.program.buffers) {
    if (buffer.space == Space::kWeights) explored.weight_bytes += buffer.bytes;
    if (is_streamable(buffer)) explored.streamable_bytes += buffer.bytes;
  }
  TileCosts& costs = costs_.try_emplace(variant.tactics, backend_, rules).first->second;
  const std::vector<Segment> segments =
      find_segments(*unit, std::move(plan), backend_, costs, search == kThorough);
  const int64_t parts = variant.batch_parts();
  const double bandwidth = FetchModel::of(header_).bandwidth;
  for (const auto& [streams, overwrites] :
       {std::pair(false, false), {true, false}, {false, true}, {true, true}}) {
    if ((streams && explored.streamable_bytes == 0) ||
        (search == kPlain && (streams || overwrites)))
      continue;
    for (Sketch& sketch : draw_sketches(segments, streams, overwrites, bandwidth)) {
      sketch.seconds *= static_cast<double>(parts);
      sketch.steps *= parts;
      sketch.refetched_bytes =
          sketch.refetched_bytes * parts + explored.streamable_bytes * (parts - 1);
      sketches.push_back(std::move(sketch));
    }
  }
}

template <class Admits, class Rank>
std::vector<Planner::RankedSketch> Planner::leads(Search search, Admits admits, Rank rank) {
  std::vector<RankedSketch> found;
  for (int index = 0; index < variants_.size(); ++index) {
    Explored& explored = variants_[index];
    if (!admits(explored.variant)) continue;
    explore(explored, search);
    for (const Sketch& sketch : *explored.sketches[search]) {
      const std::optional<std::pair<double, double>> place = rank(explored, sketch);
      if (place) found.push_back({index, &sketch, *place});
    }
  }
  std::stable_sort(found.begin(), found.end(),
                   [](const RankedSketch& a, const RankedSketch& b) { return a.rank < b.rank; });
  return found;
}

int64_t Planner::model_peak(const Sketch& sketch, int64_t resident) const {
  return fixed_bytes_ + sketch.steps * step_bytes_ + sketch.arena_bytes + resident;
}

std::optional<double> Planner::model_seconds(const Explored& explored, const Sketch& sketch,
                                             const Limits& limits) const {
  if (sketch.arena_bytes > limits.arena) return std::nullopt;
  const int64_t room = std::min(limits.peak - model_peak(sketch, 0), limits.resident);
  const int64_t streamed = explored.weight_bytes - room;
  if (streamed <= 0) return sketch.seconds;
  if (!sketch.streams || streamed > explored.streamable_bytes) return std::nullopt;
  const FetchModel model = FetchModel::of(header_);
  const double fetching =
      model.seconds(streamed) * (1 + ratio(sketch.refetched_bytes, explored.streamable_bytes));
  const double exposed = model.overlaps ? 0.25 : 1;
  return std::max(sketch.seconds, fetching) + exposed * std::min(sketch.seconds, fetching);
}

const Candidate& Planner::unbudgeted() {
  if (unbudgeted_) return *unbudgeted_;
  const Candidate plain{0, {}, fitter(0, {}).resident()};
  unbudgeted_ = plain;
  if (plain.fit.placement.bytes < 2 * kNegligible || plain.seconds() <= 0) return *unbudgeted_;

  const TradeOff trade_off = header_.target.device == Device::kCpu ? kCpuTradeOff : kGpuTradeOff;
  const int64_t plain_steps = fitter(0, {}).meter().steps();
  using Place = std::optional<std::pair<double, double>>;
  const auto score = [&](double seconds, int64_t steps, int64_t peak) -> Place {
    const double added = trade_off.step_seconds * static_cast<double>(steps - plain_steps);
    const double slower = (std::max(seconds, plain.seconds()) + added) / plain.seconds() - 1;
    const double gain = trade_off.rate * ratio(plain.peak() - peak, plain.peak()) - slower;
    if (slower > trade_off.most || gain <= 0 || peak > plain.peak() - kNegligible)
      return std::nullopt;
    return std::pair(-gain, 0.0);
  };
  std::vector<RankedSketch> found = leads(
      kPlain,
      [](const Variant& v) {
        return v.tactics != Tactics::kExpanding && v.skips->recomputed == 0 && !v.is_decomposed;
      },
      [&](const Explored& explored, const Sketch& sketch) -> Place {
        const int64_t peak = model_peak(sketch, explored.weight_bytes);
        if (const Place sure = score(sketch.seconds, sketch.steps, peak)) return sure;
        // Those that pass only with the benefit of the doubt rank behind the rest.
        const Place hoped = score(sketch.seconds * (1 - trade_off.doubt), sketch.steps, peak);
        return hoped ? Place({0, hoped->first}) : std::nullopt;
      });
  found.resize(std::min<size_t>(found.size(), 2 * kEnoughFound));
  std::pair<double, double> best = {0, 0};
  for (const RankedSketch& lead : found) {
    Fitter& next = fitter(lead.variant, lead.sketch->regions);
    const Fit& fit = next.resident();
    const auto real = score(fit.streaming.seconds, next.meter().steps(), fit.peak);
    const bool stores_more = fit.resident_bytes > plain.fit.resident_bytes * 101 / 100;
    if (!real || *real >= best || stores_more) continue;
    best = *real;
    unbudgeted_ = {lead.variant, lead.sketch->regions, fit};
  }
  return *unbudgeted_;
}

std::optional<Candidate> Planner::follow(const std::vector<RankedSketch>& found,
                                         const Limits& limits) {
  std::optional<Candidate> best;
  std::set<const Fitter*> tried;
  // Where the model was too hopeful about a variant, it will be about that variant's next sketches.
  std::vector<int64_t> ceilings(variants_.size(), kUnlimited);
  int fits = 0;
  for (const RankedSketch& lead : found) {
    if (tried.size() == kMostTried || fits == kEnoughFound) break;
    if (lead.sketch->arena_bytes > ceilings[lead.variant]) continue;
    Fitter& next = fitter(lead.variant, lead.sketch->regions);
    if (!tried.insert(&next).second) continue;
    std::optional<Fit> fit = next.fastest(limits);
    if (!fit) {
      const int64_t arena = lead.sketch->arena_bytes;
      const int64_t excess = next.smallest().peak - limits.peak;
      ceilings[lead.variant] = arena - std::clamp(excess, arena / 64, arena / 4);
      continue;
    }
    ++fits;
    if (best && fit->streaming.seconds >= best->seconds()) continue;
    best = {lead.variant, lead.sketch->regions, *std::move(fit)};
  }
  return best;
}

std::optional<Candidate> Planner::fastest_within(const Limits& limits) {
  const auto rank = [&](const Explored& explored, const Sketch& sketch) {
    const std::optional<double> seconds = model_seconds(explored, sketch, limits);
    return seconds ? std::optional(std::pair(*seconds, static_cast<double>(sketch.arena_bytes)))
                   : std::nullopt;
  };
  // A lucky find below the smallest would make nonsense of the budget that a refusal names.
  if (limits.peak < smallest().peak()) return std::nullopt;
  const Candidate& usual = unbudgeted();
  const bool has_room = usual.fit.is_within(limits);
  std::optional<Candidate> best = follow(
      leads(
          kThorough,
          [&](const Variant& v) { return !has_room || v.tactics == Tactics::kExpanding; }, rank),
      limits);
  if (has_room) return best && best->seconds() < 0.98 * usual.seconds() ? best : usual;
  if (best) return best;

  const Candidate& least = smallest();
  if (std::optional<Fit> fit = fitter(least.variant, least.regions).fastest(limits)) {
    return Candidate{least.variant, least.regions, *std::move(fit)};
  }
  return least.fit.is_within(limits) ? std::optional(least) : std::nullopt;
}

const Candidate& Planner::smallest() {
  if (smallest_) return *smallest_;
  // The batch is best split all the way, or else only within regions, to keep the steps few.
  int64_t least_batch = kUnlimited;
  for (const Explored& explored : variants_) {
    if (explored.variant.batch > 0) least_batch = std::min(least_batch, explored.variant.batch);
  }
  const auto may_be_smallest = [&](const Variant& variant) {
    return variant.tactics != Tactics::kExpanding &&
           (variant.batch == least_batch || variant.batch == 0);
  };
  // Among plans that are much the same in size, the fastest.
  const auto rank = [](int64_t peak, double seconds) {
    return std::pair(static_cast<double>(ceil_div(peak, kNegligible / 4)), seconds);
  };
  std::vector<RankedSketch> found =
      leads(kThorough, may_be_smallest, [&](const Explored& explored, const Sketch& sketch) {
        const int64_t streamed = sketch.streams ? explored.streamable_bytes : 0;
        return std::optional(
            rank(model_peak(sketch, explored.weight_bytes - streamed), sketch.seconds));
      });
  smallest_ = unbudgeted();
  const auto consider = [&](int variant, const std::vector<Region>& regions) {
    Candidate next{variant, regions, fitter(variant, regions).smallest()};
    if (rank(next.peak(), next.seconds()) < rank(smallest_->peak(), smallest_->seconds())) {
      smallest_ = std::move(next);
    }
  };
  consider(0, {});
  std::set<const Fitter*> tried;
  for (const RankedSketch& lead : found) {
    // The model is seldom much too gloomy, so the search ends where it promises no more.
    const int64_t doubt = smallest_->fit.placement.bytes / 12;
    const bool may_beat = lead.rank.first < rank(smallest_->peak() + doubt, 0).first;
    if (tried.size() >= (may_beat ? kMostTried : kEnoughFound)) break;
    if (tried.insert(&fitter(lead.variant, lead.sketch->regions)).second) {
      consider(lead.variant, lead.sketch->regions);
    }
  }
  smallest_->fit.peak = peak_of(*smallest_);  // people go by this figure
  return *smallest_;
}

Plan Planner::realise(const Candidate& candidate) {
  Plan plan = lowered(candidate.variant, candidate.regions);
  apply_streaming(plan, candidate.fit.streaming);
  assign_offsets(plan.program, candidate.fit.placement);
  plan.program.streams_from_host &= plan.program.streamed_bytes > 0;
  for (size_t i = 0; i < plan.origins.size(); ++i) {
    if (plan.origins[i].call) plan.program.steps[i].call = plan.origins[i].call();
  }
  return plan;
}

int64_t Planner::peak_of(const Candidate& candidate) {
  if (backend_.code_estimate() != 0) return candidate.peak();
  return make_ledger(realise(candidate).program).peak();
}

std::string Planner::describe(const Candidate& candidate) const {
  const Variant& variant = variants_[candidate.variant].variant;
  const Graph unit = variant.unit().value();
  using CutKind = CutSummary::Kind;
  const Flow flow(unit);
  std::map<CutKind, int64_t> layers;
  int64_t repeated = 0;
  int64_t overwriting = 0;
  for (const Region& region : candidate.regions) {
    const CutSummary summary = summarise(unit, flow, region);
    layers[summary.kind] += summary.layers;
    repeated += summary.repeated;
    if (region.overwrites) overwriting += summary.layers;
  }
  std::string text;
  const auto add = [&](int64_t count, const std::string& phrase) {
    if (count > 0) text += (text.empty() ? "" : ", ") + phrase;
  };
  const auto add_layers = [&](CutKind kind, std::string_view how) {
    add(layers[kind], fmt::format("{} {}", counted(layers[kind], "layer"), how));
  };
  const int64_t fetched = candidate.fit.streaming.fetched_bytes;
  add(variant.tactics == Tactics::kExpanding, "weights enlarged for speed");
  add(variant.tactics == Tactics::kLean, "leaner tactics");
  add(variant.is_reordered, "branches reordered");
  add(variant.batch, fmt::format("the batch {} at a time", variant.batch));
  add_layers(CutKind::kBatch, "on parts of the batch");
  add_layers(CutKind::kStripes, "in stripes");
  add(overwriting, fmt::format("{} over their own input", overwriting));
  add(repeated, counted(repeated, "layer") + " run again after a reduction");
  add(variant.skips->detached, counted(variant.skips->detached, "skip") + " copied");
  add(variant.skips->recomputed, counted(variant.skips->recomputed, "skip") + " recomputed");
  add_layers(CutKind::kWeights, "in slices of weights");
  const int64_t tables = std::count_if(unit.nodes.begin(), unit.nodes.end(), [](const Node& node) {
    return node.op->as<FetchRows>() != nullptr;
  });
  add(tables, counted(tables, "table") + " read by the row");
  const bool from_storage = FetchModel::of(header_).from_storage;
  add(fetched, fmt::format("{} of weights streamed a run{}", size_text(fetched),
                           from_storage ? " from storage" : ""));
  return text.empty() ? "nothing" : text;
}

}  // namespace tare::plan
