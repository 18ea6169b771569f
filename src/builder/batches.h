// The largest batch that a budget admits.
#pragma once

#include <functional>
#include <optional>

#include "builder/job.h"

namespace tare {

struct LargestBatch {
  int64_t batch = 0;      // 0: not even one item fits
  double seconds = 0;     // estimated, for the whole batch
  bool is_built = false;  // it was planned and compiled as a build does, and kept the budget
  bool is_exact = false;  // and one more was, and did not
};

// `at_batch` gives the job's model, whose batch is `own`, for another batch, or fails. Nothing if
// the job has no budget, or the model takes no batch but its own.
std::optional<LargestBatch> find_largest_batch(Job& job, int64_t own,
                                               const std::function<Graph(int64_t)>& at_batch);

}  // namespace tare
