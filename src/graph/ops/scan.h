// The running sum or product along one axis: forwards, and including each element itself.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct ScanAttributes {
  enum class Kind : uint8_t { kSum, kProduct };
  int axis = 0;
  Kind kind = Kind::kSum;
};

struct Scan final : OpWith<ScanAttributes> {
  TARE_OP(Scan);
};

}  // namespace tare::ops
