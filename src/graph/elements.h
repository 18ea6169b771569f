// Moving runs of elements between arrays: converting, striding and cropping.
#pragma once

#include "graph/op.h"

namespace tare {

// Elements first, first + step, ... of `from`, as the C++ type of its wide type.
template <class T>
void load(const Array& from, int64_t first, int64_t step, std::span<T> to);
// Casts `from` to the type of `to`, and puts it at `first`.
template <class T>
void store(std::span<const T> from, const Array& to, int64_t first);

// Where each position of a tensor lies in an array, in elements.
struct Walk {
  Dims strides;
  int64_t offset = 0;
};
Dims strides_of(const Dims& dims);  // row-major
Walk walk_of(const Dims& dims, const Box& window);

// Copies a tensor of extents `dims` between arrays of one type.
void copy(const Dims& dims, const Array& from, const Walk& source, const Array& to,
          const Walk& target);
Array cropped(const Array& array, const Box& window);
void paste(const Array& part, const Array& to, const Box& window);

// Calls visit(index, flat) for every position, in row-major order.
template <class Visit>
void for_each_index(const Dims& dims, Visit visit) {
  Dims index(dims.size(), 0);
  for (int64_t flat = 0, count = element_count(dims); flat < count; ++flat) {
    visit(index, flat);
    for (size_t axis = dims.size(); axis-- > 0 && ++index[axis] == dims[axis];) index[axis] = 0;
  }
}

inline int64_t dot(const Dims& index, const Dims& strides) {
  int64_t sum = 0;
  for (size_t i = 0; i < index.size(); ++i) sum += index[i] * strides[i];
  return sum;
}

// Calls body(T{}) with the C++ type of an array of a wide type.
template <class Body>
void with_wide_type(const Array& array, Body body) {
  with_wide_type(array.type(), body);
}

// Puts a product's sums at `first` of an array of either wide type.
inline void store_sums(std::span<const double> sums, const Array& to, int64_t first) {
  with_wide_type(to, [&]<class T>(T) {
    for (const double sum : sums) to.as<T>()[first++] = static_cast<T>(sum);
  });
}

// What references add and multiply a wide type in. Integers wrap.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

// A tensor as the groups of elements that differ only on some axes. Element i of group g is at
// starts[g] + members[i], and both are in row-major order.
struct Groups {
  Groups(const Dims& dims, std::span<const int> axes);
  Dims starts;
  Dims members;
};

}  // namespace tare
