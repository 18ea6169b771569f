// The longest context that a budget admits.
#pragma once

#include <functional>

#include "builder/job.h"

namespace tare {

// In tokens, to within 1 %. 0: none fits.
struct LongestContext {
  int64_t tokens = 0;
  int64_t resident = 0;  // with the plan that no budget would change, and so at full speed
};

// `at_context` gives the job's decoder for another context, up to `limit`. The job has a budget.
LongestContext find_longest_context(Job& job, int64_t limit,
                                    const std::function<Graph(int64_t)>& at_context);

}  // namespace tare
