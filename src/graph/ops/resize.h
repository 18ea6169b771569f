// Resampling along any axes.
#pragma once

#include "graph/op.h"

namespace tare::ops {

// Output position o samples the input at (step * o + start) / unit, with unit > 0. Integers keep
// ties exact, on every backend and in every window.
struct Sampling {
  Dim size;  // of the output
  Dim step = 1;
  Dim start = 0;
  Dim unit = 1;

  bool is_identity() const { return step == unit && start == 0; }
};

struct ResizeAttributes {
  // kNearest takes the floor of the position: other roundings are a matter of `start`.
  enum class Mode : uint8_t { kNearest, kLinear, kCubic };
  Mode mode = Mode::kNearest;
  std::vector<Sampling> axes;  // one for each axis of the input
  float cubic_a = -0.75F;
  // Taps outside the input repeat its edge, or with this are dropped and the rest scaled to sum 1.
  bool exclude_outside = false;
};

struct Resize final : OpWith<ResizeAttributes> {
  TARE_OP(Resize);
};

}  // namespace tare::ops
