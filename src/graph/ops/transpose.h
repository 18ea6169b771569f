// A view whose axis i is the input's axis order[i].
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct TransposeAttributes {
  std::vector<int> order;
};

struct Transpose final : OpWith<TransposeAttributes> {
  TARE_OP(Transpose);
  TARE_OP_VIEW;
};

template <class List>
List permuted(const List& list, const std::vector<int>& order) {
  List result;
  for (const int axis : order) result.push_back(list[axis]);
  return result;
}
std::vector<int> inverse(const std::vector<int>& order);

}  // namespace tare::ops
