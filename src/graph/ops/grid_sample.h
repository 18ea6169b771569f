// Bilinear samples of x [N, C, H, W] at a grid [N, P, Q, 2] of (across, down), on which the picture
// reaches from -1 to 1. The output is [N, C, P, Q].
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct GridSampleAttributes {
  bool align_corners = false;  // -1 and 1 are the outer pixels' centres, rather than their edges
  bool clamps = false;         // outside lies the nearest pixel, rather than 0
};

struct GridSample final : OpWith<GridSampleAttributes> {
  TARE_OP(GridSample);
};

}  // namespace tare::ops
