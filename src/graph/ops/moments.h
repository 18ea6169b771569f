// The mean and the variance over some axes, as float32. They lie one after the other along the
// first of those axes, which has extent 2; the others stay with extent 1.
//
// A norm is these and then a formula. They can be found stripe by stripe, where a norm cannot.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct MomentsAttributes {
  std::vector<int> axes;  // ascending, and at least one
};

// Never has an epilogue. The moments of no elements mean nothing.
struct Moments final : OpWith<MomentsAttributes> {
  TARE_OP(Moments);
};

}  // namespace tare::ops
