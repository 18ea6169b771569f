// For numbers that a model gives and that fail the run when they are out of range.
#pragma once

#include "import/views.h"

namespace tare::lower {

// Positions for a checked gather, among which a negative one does not count from the end.
inline Expr without_wrapping(const Expr& positions, const Dim& extent) {
  return select(positions < 0, extent, cast(positions, DataType::kInt64));
}

// The same numbers as int64. Each must lie in 0..most.
inline Expr checked_count(const Expr& counts, const Dim& most) {
  return checked_positions(without_wrapping(counts, most + 1), most + 1);
}

}  // namespace tare::lower
