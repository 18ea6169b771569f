// Following an engine step by step beside the references, to find where it parts from them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "builder/job.h"

namespace tare::cli {

// Errors are relative L2 errors, and infinite where only one side is NaN or infinite.
struct StepCheck {
  std::string name;
  std::string operation;
  double error = 0;  // against the reference on the same inputs: the step's own doing
  // Against the model as it was imported, where that has the same tensor: all steps' doing so far.
  std::optional<double> drift = {};
  double largest = 0;      // of its finite results, before they are rounded to their type
  bool overflows = false;  // its results or its weights are too large for their float16
};

struct Stepwise {
  std::vector<StepCheck> steps;
  std::vector<Array> expected;   // the model's outputs, by the references
  std::vector<Array> simulated;  // the outputs that the steps came to
};

// Unless `on_device`, references stand in for the target's kernels, which still shows what its
// storage types do. The job, which should have no budget, is used up.
Stepwise check_steps(Job job, std::span<const Array> inputs, bool on_device);

double error_of(const Array& actual, const Array& expected);

}  // namespace tare::cli
