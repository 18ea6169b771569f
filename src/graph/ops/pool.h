// Pooling over one to three spatial axes of x [N, C, space...].
#pragma once

#include "graph/ops/sliding.h"

namespace tare::ops {

struct PoolAttributes {
  enum class Kind : uint8_t { kMax, kAverage, kSum };
  Kind kind = Kind::kMax;
  std::vector<Sliding> axes;
  // An average divides by the number of taps that fall inside the input widened by these, per axis.
  // Empty: padding is not counted.
  Shape counted_begin = {};
  Shape counted_end = {};
};

struct Pool final : OpWith<PoolAttributes> {
  TARE_OP(Pool);
  TARE_OP_FLOPS;
};

}  // namespace tare::ops
