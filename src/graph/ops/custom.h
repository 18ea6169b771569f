// A layer that the application computes. Nothing is known of it but its tensors, so it is never
// folded, fused, shared or cut into stripes, and its tensors keep the types that they had.
#pragma once

#include <string>

#include "graph/op.h"

namespace tare::ops {

struct CustomAttributes {
  std::string type;
  std::string state = {};
  std::vector<DataType> input_types = {};
  std::vector<TensorType> outputs = {};
  int64_t scratch_bytes = 0;
};

struct Custom final : OpWith<CustomAttributes> {
  TARE_OP(Custom);
};

}  // namespace tare::ops
