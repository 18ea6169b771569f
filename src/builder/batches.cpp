#include "builder/batches.h"

#include <algorithm>

#include "base/failure.h"
#include "builder/budget.h"
#include "plan/lower/strides.h"

namespace tare {
namespace {

constexpr int kMostTrials = 6;
constexpr int64_t kLargestTried = 1 << 16;

int64_t port_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Graph::Port& port : *ports) bytes += plan::bytes_of(graph[port.value]);
  }
  return bytes;
}

}  // namespace

std::optional<int64_t> batch_of(const Graph& graph) {
  if (graph.inputs.empty() || graph[graph.inputs[0].value].shape.empty()) return std::nullopt;
  return graph[graph.inputs[0].value].shape[0].at_max();
}

std::optional<LargestBatch> find_largest_batch(Job& job,
                                               const std::function<Graph(int64_t)>& at_batch) {
  BuildOptions options = job.options();
  options.on_warning = {};  // they have been given once
  const int64_t own = batch_of(job.model()).value_or(0);
  if (!options.budget || own == 0) return std::nullopt;
  const Result<Graph> doubled = guarded([&] { return at_batch(2 * own); });
  // A model that reshapes to a fixed batch may import all the same, and then means something else.
  if (!doubled || port_bytes(*doubled) <= port_bytes(job.model())) return std::nullopt;

  // Once the batch is split, each further item adds its inputs and outputs, and a few steps. So the
  // search follows the line through its last trial, starting from the slope that those alone give.
  const int64_t limit = peak_within(*options.budget, options.reserve);
  const int64_t own_peak = job.planner().smallest().peak();
  int64_t slope = std::max<int64_t>(port_bytes(job.graph()) / own, 1);
  int64_t fits = own_peak <= limit ? own : 0;
  int64_t fails =
      own_peak <= limit ? std::min(own + (limit - own_peak) / slope + 1, kLargestTried) : own;
  std::optional<Job> best;
  for (int trial = 0; trial < kMostTrials && fails - fits > 1; ++trial) {
    const int64_t guess =
        trial % 3 == 2 ? (fits + fails) / 2 : own + floor_div(limit - own_peak, slope);
    const int64_t batch = std::clamp(guess, fits + 1, fails - 1);
    Result<Job> other = guarded([&] { return Job(at_batch(batch), options); });
    const int64_t peak = other ? other->planner().smallest().peak() : limit + 1;
    (peak <= limit ? fits : fails) = batch;
    if (peak <= limit) best = *std::move(other);
    slope = std::max<int64_t>((peak - own_peak) / (batch - own), 1);
  }
  if (fits == 0) return LargestBatch{};
  const double seconds = (best ? *best : job).planner().fastest_within({limit}).value().seconds();
  return LargestBatch{fits, seconds, fails - fits == 1 && fails < kLargestTried};
}

}  // namespace tare
