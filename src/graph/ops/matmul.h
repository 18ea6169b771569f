// Matrix product: a [batch..., M, K] times b [batch..., K, N] gives [batch..., M, N].
// Both have the same rank, at least 2, and batch axes of extent 1 broadcast.
// Their types, and that of the sums, are as for a convolution.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct MatMulAttributes {};

struct MatMul final : OpWith<MatMulAttributes> {
  TARE_OP(MatMul);
  TARE_OP_FLOPS;
};

}  // namespace tare::ops
