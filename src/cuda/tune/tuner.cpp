#include "cuda/tune/tuner.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/failure.h"
#include "base/process.h"
#include "cuda/runtime/probe.h"
#include "cuda/tune/trials.h"

namespace tare::cuda {
namespace {

// Estimates are seldom further out than this, and compiling is most of the time that tuning takes.
constexpr double kHopeless = 2;
constexpr size_t kMostCandidates = 10;

// The offers that might win, best estimate first.
Offers candidates(Offers offers, const std::vector<std::string>& patterns) {
  const auto is_wanted = [&](const Offer& offer) {
    return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), offer.tactic.name.c_str(), 0) == 0;
    });
  };
  std::erase_if(offers, [](const Offer& offer) { return !offer.tactic.declined.empty(); });
  if (std::any_of(offers.begin(), offers.end(), is_wanted)) {
    std::erase_if(offers, std::not_fn(is_wanted));
  }
  std::stable_sort(offers.begin(), offers.end(), [](const Offer& a, const Offer& b) {
    return a.tactic.seconds < b.tactic.seconds;
  });
  while (offers.size() > kMostCandidates ||
         offers.back().tactic.seconds > kHopeless * offers.front().tactic.seconds) {
    offers.pop_back();
  }
  return offers;
}

}  // namespace

Tuner::Tuner(const BackendOptions& options)
    : target_(options.target), options_(options.tuning), timings_(options_.file, target_) {}

void Tuner::apply(const std::string& problem, std::vector<Tactic>& tactics) const {
  const Timings::Entries* entries = timings_.find(problem);
  if (entries == nullptr) return;
  double slowest = 0;
  for (const Tactic& tactic : tactics) {  // an older file may name tactics that are gone
    const auto found = entries->find(tactic.name);
    if (found != entries->end()) slowest = std::max(slowest, found->second.microseconds);
  }
  for (Tactic& tactic : tactics) {
    if (!tactic.declined.empty()) continue;
    const auto found = entries->find(tactic.name);
    if (found == entries->end()) {
      tactic.seconds += slowest / 1e6;  // a guess must not beat a measurement
    } else if (found->second.rejected.empty()) {
      tactic.seconds = found->second.microseconds / 1e6;
    } else {
      tactic.declined = found->second.rejected;
    }
  }
}

std::vector<Tuner::Task> Tuner::missing(const Problems& problems) const {
  std::vector<Task> tasks;
  for (const auto& [name, problem] : problems) {
    Offers offers = candidates(all_offers(*problem, target_), options_.patterns);
    if (const Timings::Entries* known = timings_.find(name)) {
      std::erase_if(offers, [&](const Offer& offer) { return known->contains(offer.tactic.name); });
    }
    if (!offers.empty()) tasks.push_back({&name, problem.get(), std::move(offers)});
  }
  std::stable_sort(tasks.begin(), tasks.end(), [](const Task& a, const Task& b) {
    return a.offers.front().tactic.seconds > b.offers.front().tactic.seconds;
  });
  return tasks;
}

std::string Tuner::why_not_here() const {
  const Result<Target> here = guarded([&] { return describe_gpu(options_.device); });
  if (!here) return "this machine has no GPU";
  const bool same =
      here->gpu.sm == target_.gpu.sm && here->gpu.multiprocessors == target_.gpu.multiprocessors;
  return same ? "" : fmt::format("this machine's GPU is {}, not {}", here->name, target_.name);
}

bool Tuner::is_out_of_time() const {
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
  return options_.seconds && spent.count() >= *options_.seconds;
}

void Tuner::leave_untuned(size_t problems, std::string_view reason) {
  rounds_left_ = 0;
  if (!options_.on_warning) return;
  options_.on_warning(fmt::format("{} kinds of layer are not fully timed in {}, as {}", problems,
                                  options_.file, reason));
}

void Tuner::run(std::span<const Task> tasks, const Program& program, Compiler& compiler) {
  std::vector<Candidate> all;
  for (const Task& task : tasks) {
    for (const Offer& offer : task.offers) all.push_back({task.problem, &offer});
  }
  std::vector<Trial> compiled = compile_trials(all, target_.gpu, compiler);

  for (const Task& task : tasks) {
    std::vector<Trial> trials;
    for (Trial& trial : compiled) {
      if (trial.problem != task.problem) continue;
      if (trial.rejected.empty()) {
        trials.push_back(std::move(trial));
      } else {
        timings_.add(*task.name, trial.tactic->name, {.rejected = trial.rejected});
      }
    }
    if (trials.empty()) continue;
    const std::vector<double> seconds =
        at_place(*task.name, [&] { return run_trials(trials, program, options_.device); });
    for (size_t i = 0; i < trials.size(); ++i) {
      const Tactic& tactic = *trials[i].tactic;
      timings_.add(*task.name, tactic.name, {seconds[i] * 1e6, tactic.seconds * 1e6});
    }
  }
  timings_.save();
}

bool Tuner::measure(const Problems& problems, const Program& program, Compiler& compiler) {
  if (rounds_left_ <= 0) return false;
  const std::vector<Task> tasks = missing(problems);
  if (tasks.empty()) return false;
  if (const std::string reason = why_not_here(); !reason.empty()) {
    if (timings_.empty()) {
      fail(ErrorCode::kUnavailable,
           "--tune {}: there are no times in it, and {}. Tune on the target, then bring the file "
           "here",
           options_.file, reason);
    }
    leave_untuned(tasks.size(), reason);
    return false;
  }
  timings_.save();  // a path that cannot be written should fail before the work, not after

  --rounds_left_;
  const auto report = [&](size_t done) {
    if (options_.on_progress) options_.on_progress(done, tasks.size());
  };
  const size_t batch = 6 * static_cast<size_t>(usable_cores());  // kernels, to keep all cores busy
  size_t done = 0;
  for (report(0); done < tasks.size() && !is_out_of_time(); report(done)) {
    size_t count = 0;
    for (size_t kernels = 0; done + count < tasks.size() && kernels < batch; ++count) {
      kernels += tasks[done + count].offers.size();
    }
    run(std::span(tasks).subspan(done, count), program, compiler);
    done += count;
  }
  if (done < tasks.size()) leave_untuned(tasks.size() - done, "time ran out; build again to go on");
  return done > 0;
}

}  // namespace tare::cuda
