// Branches and loops that are decided at run time, as functions of Exprs.
//
// What a body reads from around it must be in the graph already (Expr::id), or be a constant or
// symbolic. What it makes can leave it only as a result. If a result is an empty Expr, as that of a
// refused node is, the whole gives nothing.
#pragma once

#include "import/views.h"

namespace tare::lower {

// `condition` is 1 or 0. Where the arms' extents differ, the results' are measured.
Exprs branch(Composer& composer, const Dim& condition, const std::function<Exprs()>& then_arm,
             const std::function<Exprs()>& else_arm);

// The turns of a loop that only its condition ends.
constexpr int64_t kEndless = INT32_MAX;

// What goes into a loop's first turn, or comes out of any.
struct Turn {
  Expr goes_on = {};  // empty: always
  Exprs carried = {};
  Exprs rows = {};
};

struct LoopLimits {
  Dim turns;
  int64_t bound = kEndless;          // a run that takes more fails
  std::vector<bool> backwards = {};  // by kind of row: whether the last turn's comes first
  std::string flags = {};            // that would fix `turns`, for a refusal
};

// Gives the carried values' last ones, then the stacked rows. A carried value may shrink, or grow
// by up to what it does in the first turn. `body` may be called several times.
Exprs loop(Composer& composer, const LoopLimits& limits, Turn first,
           const std::function<Turn(const Dim& turn, const Exprs& carried)>& body);

}  // namespace tare::lower
