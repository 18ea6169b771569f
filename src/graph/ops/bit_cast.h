// The bits of each element, as another type of the same size. Both types have 32 or 64 bits, or
// 16 for a float16 or a bfloat16; one is a float and the other an integer.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct BitCastAttributes {
  // These hold however the passes come to store the two tensors.
  DataType from = DataType::kFloat32;
  DataType to = DataType::kInt32;
};

struct BitCast final : OpWith<BitCastAttributes> {
  TARE_OP(BitCast);
};

}  // namespace tare::ops
