// A window of a row-major tensor as the runs of elements that lie next to one another.
#pragma once

#include <utility>

#include "graph/elements.h"

namespace tare {

// Calls visit(first element in the tensor, first element in the window, count), in order.
template <class Visit>
void for_each_run(const Dims& dims, const Box& window, Visit visit) {
  Dims outer = dims_at_max(shape_of(window));
  if (element_count(outer) == 0) return;
  int64_t count = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    const int64_t extent = std::exchange(outer[axis], 1);
    count *= extent;
    if (extent != dims[axis]) break;
  }
  const Walk walk = walk_of(dims, window);
  for_each_index(outer, [&](const Dims& index, int64_t run) {
    visit(walk.offset + dot(index, walk.strides), run * count, count);
  });
}

}  // namespace tare
