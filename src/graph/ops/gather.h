// Picks positions along one axis: data [before..., A, after...] and integer indices [picks...] give
// [before..., picks..., after...]. Negative indices count from the end.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct GatherAttributes {
  int axis = 0;
  // Indices have the data's rank and the output's shape, and each picks a single element.
  bool elements = false;
  // An index out of range fails the run. Without this it is clamped.
  bool checked = false;
};

struct Gather final : OpWith<GatherAttributes> {
  TARE_OP(Gather);
};

}  // namespace tare::ops
