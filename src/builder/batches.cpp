#include "builder/batches.h"

#include <algorithm>
#include <map>

#include "base/failure.h"
#include "builder/budget.h"
#include "plan/lower/strides.h"

namespace tare {
namespace {

constexpr int kMostTrials = 8;
constexpr int kMostBuilds = 4;
constexpr int64_t kLargestTried = 1 << 16;

int64_t port_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Graph::Port& port : *ports) bytes += plan::bytes_of(graph[port.value]);
  }
  return bytes;
}

class BatchSearch {
 public:
  BatchSearch(Job& job, int64_t own, const std::function<Graph(int64_t)>& at_batch)
      : job_(job), own_(own), at_batch_(at_batch), options_(job.options()) {
    options_.on_warning = {};
  }

  // By the search's own figures. Once the batch is split, each further item adds its inputs and
  // outputs, and a few steps. So this follows the line through its last trial, starting from the
  // slope that those alone give.
  int64_t estimate() {
    const int64_t limit = peak_within(options_.budget.value(), options_.reserve);
    const int64_t own_peak = job_.planner().smallest().peak();
    int64_t slope = std::max<int64_t>(port_bytes(job_.graph()) / own_, 1);
    int64_t fits = own_peak <= limit ? own_ : 0;
    int64_t fails =
        own_peak <= limit ? std::min(own_ + (limit - own_peak) / slope + 2, kLargestTried) : own_;
    for (int trial = 0; trial < kMostTrials && fails - fits > 1; ++trial) {
      const int64_t guess =
          trial % 3 == 2 ? (fits + fails) / 2 : own_ + floor_div(limit - own_peak, slope);
      const int64_t batch = std::clamp(guess, fits + 1, fails - 1);
      Job* other = job_for(batch);
      const int64_t peak = other != nullptr ? other->planner().smallest().peak() : limit + 1;
      (peak <= limit ? fits : fails) = batch;
      slope = std::max<int64_t>((peak - own_peak) / (batch - own_), 1);
      std::erase_if(jobs_,
                    [&](const auto& job) { return job.first != fits && job.first != fails; });
    }
    return fits;
  }

  // Builds batches near the estimate, as code may take more or less than was allowed for it.
  LargestBatch confirm(int64_t batch) {
    LargestBatch largest;
    int64_t fails = kLargestTried + 1;
    for (int build = 0; build < kMostBuilds || largest.batch == 0; ++build) {
      batch = std::max(batch, largest.batch + 1);
      if (batch >= fails) break;
      if (const std::optional<double> seconds = built_seconds(batch)) {
        largest = {batch, *seconds, true};
      } else {
        fails = batch;
        batch -= int64_t{1} << build;
      }
    }
    largest.is_exact = fails == largest.batch + 1 && fails <= kLargestTried;
    return largest;
  }

  LargestBatch unconfirmed(int64_t batch) {
    if (batch == 0) return {};
    const int64_t limit = peak_within(options_.budget.value(), options_.reserve);
    return {batch, job_for(batch)->planner().fastest_within({limit}).value().seconds()};
  }

 private:
  // Null if the model does not take that batch.
  Job* job_for(int64_t batch) {
    if (batch == own_) return &job_;
    auto found = jobs_.find(batch);
    if (found == jobs_.end()) {
      found = jobs_.emplace(batch, guarded([&] { return Job(at_batch_(batch), options_); })).first;
    }
    return found->second ? &*found->second : nullptr;
  }

  std::optional<double> built_seconds(int64_t batch) {
    Job* job = job_for(batch);
    const std::optional<plan::Plan> plan = job != nullptr ? plan_if_it_fits(*job) : std::nullopt;
    if (!plan) return std::nullopt;
    double seconds = 0;
    for (const Step& step : plan->program.steps) seconds += step.seconds;
    return seconds;
  }

  Job& job_;
  int64_t own_;
  const std::function<Graph(int64_t)>& at_batch_;
  BuildOptions options_;
  std::map<int64_t, Result<Job>> jobs_;
};

}  // namespace

std::optional<LargestBatch> find_largest_batch(Job& job, int64_t own,
                                               const std::function<Graph(int64_t)>& at_batch) {
  if (!job.options().budget || own == 0) return std::nullopt;
  const Result<Graph> doubled = guarded([&] { return at_batch(2 * own); });
  // A model that reshapes to a fixed batch may import all the same, and then means something else.
  if (!doubled || port_bytes(*doubled) <= port_bytes(job.model())) return std::nullopt;
  BatchSearch search(job, own, at_batch);
  const int64_t estimate = search.estimate();
  const Result<LargestBatch> confirmed = guarded([&] { return search.confirm(estimate); });
  return confirmed ? *confirmed : search.unconfirmed(estimate);
}

}  // namespace tare
