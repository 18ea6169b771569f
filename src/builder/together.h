// Several engines under one budget: they run in one process, take turns, and share one arena.
#pragma once

#include <span>
#include <vector>

#include "builder/job.h"

namespace tare {

// All jobs have the same options. Fails with ErrorCode::kDoesNotFit if the budget cannot be met.
std::vector<plan::Plan> plan_together(std::span<Job> jobs);

Ledger joint_ledger(std::span<const plan::Plan> plans);

}  // namespace tare
