// Convolution over one to three spatial axes. A bias is an operand of the epilogue.
//
// Inputs: x [N, C, space...] and w [K, C / groups, taps...]. Output: [N, K, space...].
// x is a float. w is a float, or an int8 constant whose scale is an operand of the epilogue.
// Or x is int8 or uint8 and w is int8: the sums are exact int32, and the epilogue's result is those
// or, by its type, the nearest floats.
// Transposed, w is [C, K / groups, taps...] and `axes` slide over the output: input position i adds
// to i * stride - pad_begin + t * dilation, of (input - 1) * stride + reach - pad_begin - pad_end.
#pragma once

#include "graph/ops/sliding.h"

namespace tare::ops {

struct ConvAttributes {
  std::vector<Sliding> axes;
  int64_t groups = 1;
  bool transposed = false;
  int64_t fill = 0;  // what an integer x is padded with; only a CPU is given any other than 0
};

struct Conv final : OpWith<ConvAttributes> {
  TARE_OP(Conv);
  TARE_OP_FLOPS;
};

}  // namespace tare::ops
