// Where a run's time goes, step by step.
#pragma once

#include <vector>

#include "cli/common/session.h"
#include "report/render/report.h"

namespace tare::cli {

struct StepTime {
  double seconds = 0;
  double flops = 0;
  double bytes = 0;  // read and written, each tensor once
  // The least that the step could take at the target's peak rates, of arithmetic and of memory.
  double roofline_seconds = 0;
};

// The median of several passes. Work is counted at the shapes that the engine was tuned for.
std::vector<StepTime> profile_steps(Session& session, int passes);

Json profile_json(const Program& program, const std::vector<StepTime>& times);
report::Table profile_table(const Program& program, const std::vector<StepTime>& times);
// In Chrome's trace format, which Perfetto opens: the steps, and the arena's use beneath them.
Json profile_trace(const Program& program, const std::vector<StepTime>& times);

// The sum of every step's roofline.
double roofline_seconds(const Program& program);

}  // namespace tare::cli
