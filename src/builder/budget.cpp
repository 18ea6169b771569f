#include "builder/budget.h"

#include <algorithm>

#include "base/failure.h"
#include "base/units.h"
#include "builder/alternatives.h"
#include "builder/stall.h"
#include "engine/accounting.h"

namespace tare {
namespace {

using plan::Candidate;
using plan::Plan;
using plan::Planner;

constexpr int kMostCorrections = 3;
constexpr int64_t kCodeDoubt = 8 * kMiB;  // by how much the allowance for code may be out

int64_t peak_of(const Plan& plan) { return make_ledger(plan.program).peak(); }

std::string ways_lower(Job& job, const Ledger& ledger, int64_t least) {
  std::string text;
  for (const Change& change : changes_for(job)) {
    const Result<int64_t> budget = guarded([&] {
      const int64_t peak = job.with(change.options).planner().smallest().peak();
      return round_budget(budget_for(peak, change.options.reserve));
    });
    if (!budget || *budget >= least) continue;
    text += fmt::format("\n  {} ({}): about {}", change.flags, change.cost, size_text(*budget));
  }
  if (ledger.reserve > 0) {
    text += fmt::format("\n  a smaller --reserve: it takes {}", size_text(ledger.reserve));
  }
  return text + "\n  a smaller batch or input, with --shape";
}

[[noreturn]] void refuse(Job& job, const Plan& smallest) {
  const Ledger ledger = make_ledger(smallest.program);
  const int64_t least = round_budget(budget_for(ledger.peak(), ledger.reserve));
  fail(ErrorCode::kDoesNotFit,
       "{} does not fit in {} on {}. The smallest budget that works is {} ({}).\nThat holds {}.\n{}"
       "To go lower:{}",
       smallest.program.name.empty() ? "the network" : smallest.program.name,
       size_text(ledger.budget.value_or(0)), ledger.target, size_text(least), budget_flag(least),
       contents_of(ledger), explain_stall(job.graph(), smallest.program),
       ways_lower(job, ledger, least));
}

Plan finish_smallest(Job& job) {
  return job.finish([](Planner& planner) { return planner.smallest(); });
}

// Beyond the limit only if it is the smallest. The search only estimates the size of code: if that
// was too little, it is asked for less.
Plan plan_within(Job& job, int64_t limit) {
  std::optional<Plan> smallest;
  if (limit < job.planner().smallest().peak() + kCodeDoubt) {
    smallest = finish_smallest(job);
    if (peak_of(*smallest) > limit) return *std::move(smallest);
  }
  int64_t asked = limit;
  for (int attempt = 0; attempt < kMostCorrections; ++attempt) {
    std::optional<Candidate> found;
    Plan plan = job.finish([&](Planner& planner) {
      found = planner.fastest_within({.peak = asked});
      return found ? *found : planner.smallest();
    });
    if (peak_of(plan) <= limit || !found) return plan;
    asked = found->peak() - (peak_of(plan) - limit);
  }
  return smallest ? *std::move(smallest) : finish_smallest(job);
}

bool keeps_budget(const Plan& plan, const BuildOptions& options) {
  return !options.budget || peak_of(plan) <= peak_within(*options.budget, options.reserve);
}

// The plan that comes closest to the job's budgets.
Plan best_plan(Job& job) {
  const BuildOptions& options = job.options();
  Plan plan = options.budget ? plan_within(job, peak_within(*options.budget, options.reserve))
                             : job.finish([](Planner& planner) { return planner.unbudgeted(); });
  if (!keeps_budget(plan, options) || !plan.program.streams_from_host ||
      keeps_host_budget(make_ledger(plan.program), options, false)) {
    return plan;
  }
  job.stream_from_file();
  return best_plan(job);
}

}  // namespace

int64_t budget_for(int64_t peak, int64_t reserve) { return peak + ledger_margin(peak) + reserve; }

int64_t peak_within(int64_t budget, int64_t reserve) {
  int64_t low = -1;  // admitted, or no peak is
  for (int64_t high = budget + 1; high - low > 1;) {
    const int64_t middle = low + (high - low) / 2;
    (budget_for(middle, reserve) <= budget ? low : high) = middle;
  }
  return low;
}

int64_t round_budget(int64_t budget) { return round_up(budget, kMiB); }

std::string budget_flag(int64_t budget) {
  return fmt::format("--budget {}MiB", round_budget(budget) / kMiB);
}

std::string contents_of(const Ledger& ledger) {
  using enum Ledger::Part;
  const auto bounded = [&](Ledger::Part part) {
    return (ledger.bounds_host ? ledger.total(Ledger::Memory::kHost, part) : 0) +
           (ledger.bounds_device ? ledger.total(Ledger::Memory::kDevice, part) : 0);
  };
  return fmt::format(
      "{} for {}, {} of resident weights, {} of activations and streamed weights, {} of inputs and "
      "outputs, {} of plan and code, {}and {} kept back for the ledger's error",
      size_text(bounded(kPlatform)), ledger.bounds_device ? "the CUDA driver" : "the process",
      size_text(bounded(kWeights)), size_text(bounded(kActivations)), size_text(bounded(kIo)),
      size_text(bounded(kCode) + bounded(kStaging)),
      ledger.reserve > 0 ? size_text(ledger.reserve) + " reserved, " : "",
      size_text(ledger_margin(ledger.peak())));
}

bool keeps_host_budget(const Ledger& ledger, const BuildOptions& options, bool must) {
  const int64_t needed = budget_for(ledger.total(Ledger::Memory::kHost), 0);
  if (needed <= options.host_budget.value_or(needed)) return true;
  if (!must) return false;
  fail(ErrorCode::kDoesNotFit,
       "the host's memory does not fit in {}, though no weights are kept there. The smallest that "
       "works is --host-budget {}MiB, of which {} is for the process and the CUDA driver.",
       size_text(*options.host_budget), round_budget(needed) / kMiB,
       size_text(ledger.total(Ledger::Memory::kHost, Ledger::Part::kPlatform)));
}

Plan plan_alone(Job& job) {
  Plan plan = best_plan(job);
  if (!keeps_budget(plan, job.options())) refuse(job, plan);
  keeps_host_budget(make_ledger(plan.program), job.options(), true);
  return plan;
}

std::optional<Plan> plan_if_it_fits(Job& job) {
  Plan plan = best_plan(job);
  const bool fits = keeps_budget(plan, job.options()) &&
                    keeps_host_budget(make_ledger(plan.program), job.options(), false);
  return fits ? std::optional(std::move(plan)) : std::nullopt;
}

LeastBudget find_least_budget(Job& job) {
  const int64_t reserve = job.options().reserve;
  Result<Plan> built = guarded([&] { return finish_smallest(job); });
  if (built) {
    const int64_t peak = peak_of(*built);
    return {*std::move(built), peak, budget_for(peak, reserve)};
  }
  if (built.error().code != ErrorCode::kUnavailable) {
    fail(built.error().code, "{}", built.error().message);
  }
  const Candidate& smallest = job.planner().smallest();
  return {job.planner().realise(smallest), smallest.peak(), budget_for(smallest.peak(), reserve),
          false};
}

}  // namespace tare
