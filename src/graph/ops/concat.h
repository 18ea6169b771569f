// Joins its inputs along one axis. No backend sees it: the planner has each input written in place,
// or copies it there. In a tile, inputs outside the window get empty boxes.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct ConcatAttributes {
  int axis = 0;
};

struct Concat final : OpWith<ConcatAttributes> {
  TARE_OP(Concat);
};

}  // namespace tare::ops
