// (x - mean) / sqrt(variance + epsilon) over some axes: layer, instance, group and RMS norms.
// Scale and bias are operands of the epilogue.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct NormalizeAttributes {
  std::vector<int> axes;  // ascending
  float epsilon = 1e-5F;
  bool centred = true;  // false: the mean is taken as 0
};

struct Normalize final : OpWith<NormalizeAttributes> {
  TARE_OP(Normalize);
};

}  // namespace tare::ops
