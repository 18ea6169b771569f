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

// Axes of two shapes that hold the same elements. Those of extent 1 belong to no group.
struct AxisGroup {
  std::vector<int> from;
  std::vector<int> to;
};
// The smallest such groups that are certain, outermost first.
std::vector<AxisGroup> match_axes(const Shape& from, const Shape& to);

}  // namespace tare::ops
