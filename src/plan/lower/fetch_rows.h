// A Gather from a table that stays in the engine's file, of which only the picked rows are read.
#pragma once

#include "plan/lower/backend.h"

namespace tare::plan {

struct FetchRowsAttributes {};

// As a checked ops::Gather on axis 0 of a constant. It has no epilogue, and gives the table's type.
struct FetchRows final : OpWith<FetchRowsAttributes> {
  TARE_OP(FetchRows);
};

Needs fetch_rows_needs(const Graph& graph, const Node& node);
Tactic fetch_rows_tactic(const Problem& problem, const Target& target);

}  // namespace tare::plan
