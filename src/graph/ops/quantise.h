// Between real values and the bytes that stand for them, with one scale for a whole tensor. They
// are operators only until absorb_quantisation() has put them into products and epilogues.
#pragma once

#include "graph/op.h"

namespace tare::ops {

// real = (stored - zero) * step
struct Scale {
  DataType type = DataType::kInt8;  // or uint8 or float8
  float step = 1;                   // positive
  int zero = 0;

  friend bool operator==(const Scale&, const Scale&) = default;
};

// To the nearest stored value, as Fn::kQuantise has it, or Fn::kCast for float8.
struct Quantise final : OpWith<Scale> {
  TARE_OP(Quantise);
};

struct Dequantise final : OpWith<Scale> {
  TARE_OP(Dequantise);
};

}  // namespace tare::ops
