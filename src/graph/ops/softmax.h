// Softmax, or its logarithm, along one axis.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct SoftmaxAttributes {
  int axis = 0;
  bool log = false;
};

struct Softmax final : OpWith<SoftmaxAttributes> {
  TARE_OP(Softmax);
};

}  // namespace tare::ops
