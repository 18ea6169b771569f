// A symbol's value, taken for granted so that kernels can be chosen and compiled for it.
#pragma once

#include "plan/lower/backend.h"

namespace tare::plan {

struct Assumption {
  int symbol = 0;
  int64_t value = 0;

  void apply(Dim& dim) const;
  void apply(Shape& dims) const;
  void apply(Problem& problem) const;
};

}  // namespace tare::plan
