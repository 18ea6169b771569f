// Reduction over some axes, which stay with extent 1.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct ReduceAttributes {
  // kArgMax and kArgMin take one axis and give int64.
  enum class Kind : uint8_t { kSum, kMean, kProduct, kMax, kMin, kArgMax, kArgMin };
  Kind kind = Kind::kSum;
  std::vector<int> axes;  // ascending
  bool last_of_ties = false;
};

struct Reduce final : OpWith<ReduceAttributes> {
  TARE_OP(Reduce);
};

}  // namespace tare::ops
