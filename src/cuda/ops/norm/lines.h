// Operators that gather a line of x, all positions on some axes, into one value. See lines.cuh.
#pragma once

#include <optional>

#include "cuda/ops/sweep.h"

namespace tare::cuda {

struct LineOperation {
  std::string name;
  std::vector<int> axes;
  bool maps = false;  // whether it then gives a result for each element, rather than for each line

  static std::optional<LineOperation> of(const Op& op);
};

// A problem on merged axes, dealt out to teams of threads.
struct Teams {
  Problem problem;
  std::vector<int64_t> in_line;  // 1 on the line's axes
  Sweep lines;
  Sweep line;
  Dim variance_offset = 0;  // of Moments, from the mean
  int team = 1;
  int threads = kSweepThreads;
  int parts = 1;  // blocks that share a line
  int64_t held_runs = 0;

  // With runs of one element, along the axis that is innermost in x.
  static Teams of(const Problem& problem, const std::vector<int>& axes);
  void set_runs(int axis, int run);
  int widest_run() const;

  bool is_along() const { return !in_line.empty() && in_line[line.axis] != 0; }
  Dim blocks() const { return ceil_div(lines.count(), threads / team); }
  // All that lines.cuh stands on, and the operator's attributes.
  void declare(KernelSource& source) const;
  Launch launch() const { return {.grid = {blocks(), parts, 1}, .threads = threads}; }
  // Of reading x once, and with `writes` also the operands, and storing y.
  double pass_seconds(const Target& target, bool writes) const;
};

}  // namespace tare::cuda
