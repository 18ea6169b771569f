// A second opinion on a finished program. It shares no code with the planner, and trusts nothing
// that the planner worked out but the steps, their views and the buffers' offsets.
#pragma once

#include "engine/program.h"

namespace tare::plan {

// Fails, as an internal error, unless at the top of the range of shapes
//   - every view lies within its buffer, and every buffer within its space;
//   - no two buffers that are alive at one step overlap;
//   - nothing is read before it is written, or before its fetch is awaited;
//   - nothing is written to weights or inputs, and every output is written.
void check_program(const Program& program);

}  // namespace tare::plan
