// A view with the same elements in the same row-major order.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct ReshapeAttributes {
  Shape shape;
};

struct Reshape final : OpWith<ReshapeAttributes> {
  TARE_OP(Reshape);
  TARE_OP_VIEW;
};

}  // namespace tare::ops
