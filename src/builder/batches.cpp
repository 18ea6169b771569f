#include "builder/batches.h"

#include <algorithm>

#include "base/failure.h"
#include "builder/budget.h"
#include "plan/strides.h"

namespace tare {
namespace {

constexpr int kMostTrials = 12;
constexpr int64_t kLargestTried = 1 << 16;

int64_t port_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Graph::Port& port : *ports) bytes += plan::bytes_of(graph[port.value]);
  }
  return bytes;
}

struct Trial {
  int64_t batch = 0;
  int64_t peak = 0;  // of the smallest plan; 0 if unknown
};

// Memory grows with the batch almost in a line, so that is the first guess. Every third one halves
// the interval, in case it does not.
int64_t next_guess(const Trial& fits, const Trial& fails, int64_t limit, int trial) {
  int64_t guess = (fits.batch + fails.batch) / 2;
  if (fits.peak > 0 && fails.peak > 0 && trial % 3 != 2) {
    guess =
        fits.batch + (fails.batch - fits.batch) * (limit - fits.peak) / (fails.peak - fits.peak);
  }
  return std::clamp(guess, fits.batch + 1, fails.batch - 1);
}

}  // namespace

std::optional<int64_t> batch_of(const Graph& graph) {
  if (graph.inputs.empty() || graph[graph.inputs[0].value].shape.empty()) return std::nullopt;
  return graph[graph.inputs[0].value].shape[0].at_max();
}

std::optional<LargestBatch> find_largest_batch(Job& job,
                                               const std::function<Graph(int64_t)>& at_batch) {
  const BuildOptions& options = job.options();
  const int64_t own = batch_of(job.model()).value_or(0);
  if (!options.budget || own == 0) return std::nullopt;
  const Result<Graph> doubled = guarded([&] { return at_batch(2 * own); });
  // A model that reshapes to a fixed batch may import all the same, and then means something else.
  if (!doubled || port_bytes(*doubled) <= port_bytes(job.model())) return std::nullopt;

  const int64_t limit = peak_within(*options.budget, options.reserve);
  const int64_t item = std::max<int64_t>((port_bytes(*doubled) - port_bytes(job.model())) / own, 1);
  // An item's inputs and outputs take at least a quarter of that, whatever --io-type says.
  Trial fails{std::clamp(4 * limit / item, own, std::max(own, kLargestTried)) + 1};
  Trial fits;
  LargestBatch largest;
  const auto attempt = [&](int64_t batch, Job& trial) {
    const Trial result{batch, trial.planner().smallest().peak()};
    (result.peak <= limit ? fits : fails) = result;
    if (result.peak > limit) return;
    largest = {batch, trial.planner().fastest_within({limit}).value().seconds()};
  };
  attempt(own, job);
  for (int trial = 0; trial < kMostTrials && fails.batch - fits.batch > 1; ++trial) {
    const int64_t batch = next_guess(fits, fails, limit, trial);
    Result<Job> other = guarded([&] { return Job(at_batch(batch), options); });
    if (other) attempt(batch, *other);
    if (!other) fails = {batch};
  }
  largest.is_exact = fails.batch - fits.batch == 1 && fits.batch < kLargestTried;
  return largest;
}

}  // namespace tare
