// A copy of the data in which single elements are replaced by updates, or combined with them.
//
// Inputs: data, then integer indices and updates of one shape, all of one rank. Each update goes to
// its own position, but for `axis`, where it goes to its index. Negative indices count from the
// end. Updates apply in row-major
// order. Only those on one line along `axis` can meet, so lines are independent.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct ScatterAttributes {
  enum class Reduction : uint8_t { kNone, kAdd, kMul, kMax, kMin };
  int axis = 0;
  Reduction reduction = Reduction::kNone;
  // An index out of range fails the run. Without this its update is dropped.
  bool checked = false;
};

struct Scatter final : OpWith<ScatterAttributes> {
  TARE_OP(Scatter);
};

}  // namespace tare::ops
