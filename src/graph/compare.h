// How far a result is from its reference.
#pragma once

#include "graph/array.h"

namespace tare {

struct Difference {
  double relative_l2 = 0;  // over the elements that are finite in both
  // The largest error of one element, against its expected size plus the tensor's root mean square.
  // Infinite where an integer, a NaN or an infinity differs.
  double worst = 0;
  int64_t at = 0;  // that element, and its two values
  double actual = 0;
  double expected = 0;
};

// Of arrays with the same extents.
Difference difference(const Array& actual, const Array& expected);

}  // namespace tare
