// A matrix product whose weights are small integers, with a scale for each block of a column:
//   y = a @ ((w - zeros) * scales)
//
// Inputs: a [M, K], a float; w [K, N], int4 or int8; scales [ceil(K / block), N], a float; and
// optionally zeros of the same shape, int8 or a float. All but a are constants.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct BlockMatMulAttributes {
  int64_t block = 32;
};

struct BlockMatMul final : OpWith<BlockMatMulAttributes> {
  TARE_OP(BlockMatMul);
  TARE_OP_FLOPS;
};

}  // namespace tare::ops
