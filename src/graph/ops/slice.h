// A view whose position i on each axis is the input's begin + i * step.
// A negative step reverses, and a step of 0 broadcasts.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct Cut {
  Dim begin;
  Dim size;
  int64_t step = 1;
};

struct SliceAttributes {
  std::vector<Cut> axes;  // one for each axis of the input
};

struct Slice final : OpWith<SliceAttributes> {
  TARE_OP(Slice);
  TARE_OP_VIEW;
};

OpPtr slice_of(const Box& window);

}  // namespace tare::ops
