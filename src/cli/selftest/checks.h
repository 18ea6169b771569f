// The two things that `tare selftest` checks. Each check runs in a process of its own, so that a
// crash is a finding like any other.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "tare/build.h"

namespace tare::cli {

struct Finding {
  std::string name;
  bool passed = false;
  std::string detail;  // for people
  Json data = {};
};
using OnFinding = std::function<void(Finding)>;

// Each family of kernels that applies on options.target, against the operators' references.
void check_kernels(const BuildOptions& options, const OnFinding& found);

// Measures the platform, builds for that, and holds the ledger against a process that runs it.
void check_ledger(const BuildOptions& options, const OnFinding& found);

}  // namespace tare::cli
