// softmax(scale * q k^T + mask) v, without storing the scores.
//
// Inputs: q [B, H, Q, D], k [B, H, S, D], v [B, H, S, E] and, optionally, a float mask
// [B, H, Q, S] in which any extent may be 1. Output: [B, H, Q, E]. A row of -inf gives zeros.
// k and v may have H / G heads, each of which serves G neighbouring heads of q. A mask
// whose batch divides B is repeated.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct AttentionAttributes {
  float scale = 1;
};

struct Attention final : OpWith<AttentionAttributes> {
  TARE_OP(Attention);
  TARE_OP_FLOPS;

  static int64_t group(const Shape& q, const Shape& k);  // G
};

}  // namespace tare::ops
