// The geometry that convolution and pooling share.
#pragma once

#include <array>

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

  // Positions `window` alone: what they read of an axis of extent `input`, and how.
  std::pair<Range, Sliding> cut(const Dim& input, const Range& window) const;
};

// Fails unless there are one to three well-formed axes, for an input of that many and two more.
void check_sliding(std::span<const Sliding> axes, const Shape& input);
// Fails if the windows do not fit in the input.
Dim checked_positions(const Sliding& axis, const Dim& input, Requirements& require);
Shape signature_of(std::span<const Sliding> axes);

// An axis at the present shapes. References treat every case as three of these.
struct Slide {
  int64_t input = 1;
  int64_t output = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  int64_t at(int64_t position, int64_t tap) const {
    return position * stride - pad + tap * dilation;
  }
  bool has(int64_t at) const { return at >= 0 && at < input; }
};
std::array<Slide, 3> slides(std::span<const Sliding> axes, const Dims& input, const Dims& output,
                            SymbolValues symbols);

}  // namespace tare::ops
