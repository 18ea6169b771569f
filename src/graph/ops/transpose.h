// A view whose axis i is the input's axis order[i].
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct TransposeAttributes {
  std::vector<int> order;
};

struct Transpose final : OpWith<TransposeAttributes> {
  TARE_OP(Transpose);
  TARE_OP_VIEW;
};

}  // namespace tare::ops
