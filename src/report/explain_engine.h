// Where an engine's memory goes, and what would save some.
#pragma once

#include <vector>

#include "engine/program.h"
#include "report/report.h"

namespace tare::report {

// `measured` is empty, or each step's seconds. With `steps` a terminal shows them too.
Report explain_engine(const Program& program, int64_t file_bytes, bool steps,
                      const std::vector<double>& measured = {});

}  // namespace tare::report
