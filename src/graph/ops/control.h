// Operators by which the data decides what runs. A body is a graph of its own, which shares the
// symbols of the one around it. Its outputs' extents use none of the symbols that it decides.
#pragma once

#include <array>

#include "graph/graph.h"

#define TARE_OP_CONTROL(Name) \
  TARE_OP(Name);              \
  bool is_control() const override { return true; }

namespace tare::ops {

using Body = std::shared_ptr<const Graph>;

// Gives a symbol the value of its input, one integer. Its output is that input again. It is never
// dead code.
struct MeasureAttributes {
  int symbol = 0;
};

struct Measure final : OpWith<MeasureAttributes> {
  TARE_OP_CONTROL(Measure);
};

// Inputs: the first values of those that are carried from turn to turn, then whatever else the body
// reads. The body takes the same, and gives the carried values' next ones, then its rows.
// Outputs: the carried values' last ones, then each kind of row, stacked along a new first axis of
// extent `turns`. Rows of turns that did not run are undefined.
struct LoopAttributes {
  Body body;
  Dim turns;
  int turn = -1;  // a symbol that counts them from 0; a run fails if they outgrow its range
  int carried = 0;
  bool stops = false;  // when the first carried value, one int64, is 0 before a turn
  Shape rows = {};     // where a turn's row of each kind goes
};

struct Loop final : OpWith<LoopAttributes> {
  TARE_OP_CONTROL(Loop);
};

// Inputs: those of the first arm, then those of the second. Both give the same shapes.
struct BranchAttributes {
  Dim condition;  // 1 for the first arm, 0 for the second
  std::array<Body, 2> arms;
};

struct Branch final : OpWith<BranchAttributes> {
  TARE_OP_CONTROL(Branch);
};

}  // namespace tare::ops
