// A node that is only its epilogue: it has no inputs, and its formula has no Fn::kResult.
// A copy is the formula that returns its one operand.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct ElementwiseAttributes {
  Shape shape;
};

struct Elementwise final : OpWith<ElementwiseAttributes> {
  TARE_OP(Elementwise);
};

}  // namespace tare::ops
