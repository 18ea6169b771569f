// Other ways to build a model, and what planning each of them gives.
#pragma once

#include <string>
#include <vector>

#include "builder/job.h"

namespace tare {

// A plan, and a budget that gives it.
struct FrontierPoint {
  int64_t budget = 0;
  int64_t peak = 0;
  double seconds = 0;
  std::string description;  // what it gives up
};

// From the fastest plan to the smallest, with at most `between` others. `least` is the smallest
// budget that builds, where that is known better than the search estimates it.
std::vector<FrontierPoint> find_frontier(Job& job, int between, std::optional<int64_t> least = {});

// An option that might save memory, at a price other than time.
struct Change {
  std::string flags;
  std::string cost;
  BuildOptions options;
};
std::vector<Change> changes_for(const Job& job);

// A few points of the frontier, and the changes that save memory, for an engine to carry.
std::vector<Program::Alternative> find_alternatives(Job& job);

}  // namespace tare
