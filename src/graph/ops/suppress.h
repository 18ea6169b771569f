// Non-maximum suppression, for each image and class.
//
// Inputs: float boxes [B, N, 4], as two opposite corners (y, x, y, x), and float scores [B, C, N].
// Output: int64 [B, C, limit], the numbers of the boxes kept, best first, and then -1.
// Of the boxes that score above `threshold`, the best is kept (of ties, the first) and those whose
// intersection over union with it is above `overlap` are dropped; and so on with the rest.
#pragma once

#include <limits>

#include "graph/op.h"

namespace tare::ops {

struct SuppressAttributes {
  Dim limit = 0;
  float overlap = 0;
  float threshold = -std::numeric_limits<float>::infinity();
};

struct Suppress final : OpWith<SuppressAttributes> {
  TARE_OP(Suppress);
};

}  // namespace tare::ops
