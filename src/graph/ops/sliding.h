// The geometry that convolution and pooling share.
#pragma once

#include "graph/op.h"

namespace tare::ops {

// A window that slides along one spatial axis. Tap t of position o reads the input at
// o * stride - pad_begin + t * dilation. Pads may be negative.
struct Sliding {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim pad_begin = 0;
  Dim pad_end = 0;

  int64_t reach() const { return (size - 1) * dilation + 1; }
  Dim positions(const Dim& input) const {
    return floor_div(input + pad_begin + pad_end - reach(), stride) + 1;
  }
};

}  // namespace tare::ops
