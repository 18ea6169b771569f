// What a program's buffers add up to, step by step.
#pragma once

#include <string>
#include <vector>

#include "engine/program.h"
#include "report/render/charts.h"
#include "tare/ledger.h"

namespace tare::report {

struct Footprint {
  struct OfStep {
    int64_t alive = 0;  // in the arena
    int64_t scratch = 0;
    // Of the buffers that it is the first to use. A fetch is counted with the step that awaits it.
    int64_t weights = 0;
    int64_t streamed = 0;
    int64_t at_peak = 0;  // arena buffers that are alive at the peak
  };

  std::vector<OfStep> steps;
  int peak_step = 0;  // the first with the most alive
  // Buffers by number, the largest first.
  std::vector<int> at_peak;
  std::vector<int> weights;
  // For each buffer: the step that it is counted with, or -1; and "float16 1x64x56x56" if some step
  // sees it whole.
  std::vector<int> owners;
  std::vector<std::string> shapes;
};

Footprint footprint_of(const Program& program);

// One memory of a ledger, part by part.
Stack parts_of(const Ledger& ledger, Ledger::Memory memory);

// The type of what a step writes; empty for a fetch.
std::string precision_of(const Step& step);

}  // namespace tare::report
