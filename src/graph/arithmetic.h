// The types in which a convolution, a matrix product or attention multiplies and sums, apart from
// how its tensors are stored.
#pragma once

#include "base/numbers.h"

namespace tare {

// It is the least precision that the layer allows: a tactic may round the operands to these types,
// or keep more. Under an int32 sum the operands are integers, and the result is exact.
struct Arithmetic {
  DataType a = DataType::kFloat32;  // the first input: activations
  DataType b = DataType::kFloat32;  // the second: weights
  DataType sum = DataType::kFloat32;

  // Both operands of one type, summed in float32 or int32.
  static constexpr Arithmetic of(DataType operands) {
    return {operands, operands, is_float(operands) ? DataType::kFloat32 : DataType::kInt32};
  }
  friend bool operator==(const Arithmetic&, const Arithmetic&) = default;
};

}  // namespace tare
