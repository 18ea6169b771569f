// The k largest or smallest elements along one axis, best first, and their int64 positions.
// Ties go to the lower position, and NaN counts as larger than any number.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct TopKAttributes {
  int axis = 0;
  Dim k = 1;
  bool largest = true;
};

struct TopK final : OpWith<TopKAttributes> {
  TARE_OP(TopK);
};

}  // namespace tare::ops
