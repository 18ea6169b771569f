// Adds positions before and after each axis.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct PadAttributes {
  enum class Mode : uint8_t { kConstant, kEdge, kReflect, kWrap };
  Mode mode = Mode::kConstant;
  Shape before;  // for each axis; only a tile has negative ones, which drop positions
  Shape after;
  double value = 0;
};

struct Pad final : OpWith<PadAttributes> {
  TARE_OP(Pad);
};

}  // namespace tare::ops
