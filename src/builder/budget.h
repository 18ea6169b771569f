// Keeping to a budget, or saying why not.
#pragma once

#include <string>

#include "builder/job.h"

namespace tare {

// The least budget that admits a ledger's peak: that, the ledger's margin of error and the reserve.
int64_t budget_for(int64_t peak, int64_t reserve);
int64_t peak_within(int64_t budget, int64_t reserve);  // the reverse
// Rounded up to what a person would type.
int64_t round_budget(int64_t budget);
std::string budget_flag(int64_t budget);  // "--budget 96MiB"

// The fastest plan within the job's budgets. Fails with ErrorCode::kDoesNotFit if there is none.
plan::Plan plan_alone(Job& job);

// The same, for a caller that needs no reasons.
std::optional<plan::Plan> plan_if_it_fits(Job& job);

// The smallest plan, as a build makes it. Any budget from `budget` upwards builds, and none below.
struct LeastBudget {
  plan::Plan plan;
  int64_t peak = 0;
  int64_t budget = 0;    // not rounded
  bool is_exact = true;  // false if its kernels cannot be compiled here, and were only allowed for
};
LeastBudget find_least_budget(Job& job);

// Whether the ledger is within BuildOptions::host_budget. If it `must` be, this fails unless it is.
bool keeps_host_budget(const Ledger& ledger, const BuildOptions& options, bool must);

// "12.0 MiB of weights, 3.0 MiB of activations, ...", for the memories that a budget bounds.
std::string contents_of(const Ledger& ledger);

}  // namespace tare
