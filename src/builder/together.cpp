#include "builder/together.h"

#include <algorithm>
#include <utility>

#include "base/failure.h"
#include "base/units.h"
#include "builder/budget.h"
#include "engine/accounting.h"

namespace tare {
namespace {

using plan::Candidate;
using plan::Limits;
using plan::Plan;
using plan::Planner;

constexpr int kArenasTried = 8;

int64_t granular(const Target& target, int64_t bytes) {
  return round_up(bytes, std::max<int64_t>(target.platform.device_granule, 1));
}

// Decides how much of a budget goes to the shared arena, and how much to each engine's weights.
class Sharing {
 public:
  explicit Sharing(std::span<Job> jobs) : jobs_(jobs) {
    process_ = make_ledger({.target = jobs[0].target()}).peak();
    for (Job& job : jobs) {
      smallest_.push_back(job.planner().smallest());
      unbudgeted_.push_back(job.planner().unbudgeted());
    }
  }

  // Limits for each job under which their times add up to the least. Empty if none were found.
  std::vector<Limits> divide(int64_t peak) {
    std::vector<Limits> best;
    double best_seconds = 0;
    const int64_t spare = peak - peak_of(smallest_);
    int64_t growth = spare;
    for (int i = 0; i < kArenasTried && spare >= 0; ++i, growth = growth * 3 / 5) {
      const std::vector<Limits> limits = limits_for(arena_of(smallest_) + growth, spare - growth);
      std::vector<Candidate> found;
      double seconds = 0;
      for (size_t job = 0; job < jobs_.size(); ++job) {
        found.push_back(jobs_[job].planner().fastest_within(limits[job]).value_or(smallest_[job]));
        seconds += found.back().seconds();
      }
      if (peak_of(found) > peak || (!best.empty() && seconds >= best_seconds)) continue;
      best = limits;
      best_seconds = seconds;
    }
    return best;
  }

 private:
  static int64_t arena_of(const std::vector<Candidate>& candidates) {
    int64_t arena = 0;
    for (const Candidate& each : candidates) arena = std::max(arena, each.fit.placement.bytes);
    return arena;
  }

  int64_t own_bytes(const Candidate& candidate) const {
    const int64_t granule = jobs_[0].target().platform.device_granule;
    return candidate.peak() - process_ - candidate.fit.placement.bytes + granule;
  }

  int64_t peak_of(const std::vector<Candidate>& candidates) const {
    int64_t peak = process_ + granular(jobs_[0].target(), arena_of(candidates));
    for (const Candidate& candidate : candidates) peak += own_bytes(candidate);
    return peak;
  }

  // Every engine keeps the same share of the weights that it might stream.
  std::vector<Limits> limits_for(int64_t arena, int64_t for_weights) const {
    const auto optional_bytes = [&](size_t job) {
      return static_cast<double>(std::max<int64_t>(
          unbudgeted_[job].fit.resident_bytes - smallest_[job].fit.resident_bytes, 0));
    };
    double all = 1;
    for (size_t job = 0; job < jobs_.size(); ++job) all += optional_bytes(job);
    std::vector<Limits> limits;
    for (size_t job = 0; job < jobs_.size(); ++job) {
      const auto share =
          static_cast<int64_t>(static_cast<double>(for_weights) * optional_bytes(job) / all);
      const plan::Fit& least = smallest_[job].fit;
      limits.push_back({.peak = least.peak - least.placement.bytes + arena + share,
                        .arena = arena,
                        .resident = least.resident_bytes + share});
    }
    return limits;
  }

  std::span<Job> jobs_;
  int64_t process_ = 0;
  std::vector<Candidate> smallest_;
  std::vector<Candidate> unbudgeted_;
};

template <class Choose>
std::vector<Plan> finish_all(std::span<Job> jobs, Choose choose) {
  std::vector<Plan> plans;
  for (size_t job = 0; job < jobs.size(); ++job) {
    plans.push_back(jobs[job].finish([&](Planner& planner) { return choose(job, planner); }));
  }
  return plans;
}

std::vector<Plan> plan_for_device(std::span<Job> jobs) {
  const BuildOptions& options = jobs[0].options();
  std::vector<Plan> plans =
      finish_all(jobs, [](size_t, Planner& planner) { return planner.unbudgeted(); });
  if (!options.budget) return plans;
  const int64_t peak = peak_within(*options.budget, options.reserve);
  if (joint_ledger(plans).peak() <= peak) return plans;

  if (const std::vector<Limits> limits = Sharing(jobs).divide(peak); !limits.empty()) {
    plans = finish_all(jobs, [&](size_t job, Planner& planner) {
      return planner.fastest_within(limits[job]).value_or(planner.smallest());
    });
    if (joint_ledger(plans).peak() <= peak) return plans;
  }
  plans = finish_all(jobs, [](size_t, Planner& planner) { return planner.smallest(); });
  const Ledger ledger = joint_ledger(plans);
  if (ledger.peak() <= peak) return plans;
  const int64_t least = round_budget(budget_for(ledger.peak(), options.reserve));
  fail(ErrorCode::kDoesNotFit,
       "these {} models do not fit together in {} on {}. The smallest budget that works is {} ({})."
       "\nThat holds {}.\nTo go lower, build one model alone with this budget: that tells which "
       "options would shrink it.",
       jobs.size(), size_text(*options.budget), ledger.target, size_text(least), budget_flag(least),
       contents_of(ledger));
}

void add_line(Ledger& joint, const Ledger::Line& line) {
  const auto same = std::find_if(joint.lines.begin(), joint.lines.end(), [&](const auto& other) {
    return other.name == line.name && other.memory == line.memory;
  });
  if (same == joint.lines.end()) {
    joint.lines.push_back(line);
  } else if (line.scope != Ledger::Scope::kProcess) {
    same->bytes += line.bytes;
  }
}

}  // namespace

Ledger joint_ledger(std::span<const Plan> plans) {
  const Target& target = plans[0].program.target;
  Ledger joint = make_ledger(plans[0].program);
  joint.lines.clear();
  int64_t arena = 0;
  for (const Plan& plan : plans) {
    Program program = plan.program;
    arena = std::max(arena, std::exchange(program.arena_bytes, 0));
    for (const Ledger::Line& line : make_ledger(program).lines) add_line(joint, line);
  }
  joint.lines.push_back(
      {.name = "activations, shared",
       .memory = target.device == Device::kCpu ? Ledger::Memory::kHost : Ledger::Memory::kDevice,
       .part = Ledger::Part::kActivations,
       .bytes = granular(target, arena)});
  return joint;
}

std::vector<Plan> plan_together(std::span<Job> jobs) {
  std::vector<Plan> plans = plan_for_device(jobs);
  const bool holds_weights = std::any_of(
      plans.begin(), plans.end(), [](const Plan& plan) { return plan.program.streams_from_host; });
  if (keeps_host_budget(joint_ledger(plans), jobs[0].options(), !holds_weights)) return plans;
  for (Job& job : jobs) job.stream_from_file();
  return plan_together(jobs);
}

}  // namespace tare
