#include "cpu/runtime/tensor.h"

#include <algorithm>
#include <cstdlib>

namespace tare::cpu {

Axes Axes::range(int begin, int end) {
  Axes axes;
  for (int axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

bool Axes::has(int axis) const { return std::find(begin(), end(), axis) != end(); }

Axes Axes::without(const Axes& others) const {
  Axes rest;
  for (const int axis : *this) {
    if (!others.has(axis)) rest.push_back(axis);
  }
  return rest;
}

int64_t Tensor::count(const Axes& axes) const {
  int64_t product = 1;
  for (const int axis : axes) product *= shape[axis];
  return product;
}

int64_t Tensor::offset(const PerAxis& position) const {
  int64_t sum = 0;
  for (int axis = 0; axis < rank; ++axis) sum += position[axis] * strides[axis];
  return sum;
}

Axes Tensor::by_stride(Axes axes) const {
  const auto outer = [&](int a, int b) {
    const auto reach = [&](int axis) {
      return strides[axis] == 0 ? INT64_MAX : std::abs(strides[axis]);
    };
    return reach(a) > reach(b);
  };
  // An insertion sort: std::stable_sort allocates.
  for (int* next = axes.begin(); next != axes.end(); ++next) {
    std::rotate(std::upper_bound(axes.begin(), next, *next, outer), next, next + 1);
  }
  return axes;
}

void Tensor::locate(const Axes& axes, int64_t index, PerAxis& position) const {
  for (int i = axes.size() - 1; i >= 0; --i) {
    position[axes[i]] = index % shape[axes[i]];
    index /= shape[axes[i]];
  }
}

}  // namespace tare::cpu
