// The largest batch that a budget admits.
#pragma once

#include <functional>
#include <optional>

#include "builder/job.h"

namespace tare {

struct LargestBatch {
  int64_t batch = 0;     // 0: not even one item fits
  double seconds = 0;    // estimated, for the whole batch
  bool is_exact = true;  // otherwise the search stopped early, and a larger one may fit too
};

// The extent of the first axis of the first input, if it has one.
std::optional<int64_t> batch_of(const Graph& graph);

// `at_batch` gives the job's model for another batch, or fails. Nothing if the job has no budget,
// or the model takes no batch but its own.
std::optional<LargestBatch> find_largest_batch(Job& job,
                                               const std::function<Graph(int64_t)>& at_batch);

}  // namespace tare
