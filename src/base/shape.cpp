// Lists of dimensions.
#include <algorithm>

#include "base/dim.h"

namespace tare {

Shape to_shape(std::span<const int64_t> dims) { return {dims.begin(), dims.end()}; }

Dims dims_at(const Shape& shape, SymbolValues values) {
  Dims dims;
  dims.reserve(shape.size());
  for (const Dim& extent : shape) dims.push_back(extent.at(values));
  return dims;
}

Dims dims_at_max(const Shape& shape) {
  Dims dims;
  dims.reserve(shape.size());
  for (const Dim& extent : shape) dims.push_back(extent.at_max());
  return dims;
}

bool is_constant(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](const Dim& d) { return d.is_constant(); });
}

Dim element_count(const Shape& shape) {
  Dim count = 1;
  for (const Dim& extent : shape) count *= extent;
  return count;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

bool is_dense(const Shape& shape, const Shape& strides) {
  const Shape dense = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != dense[axis]) return element_count(shape) == 0;
  }
  return true;
}

std::string text(const Shape& shape) {
  std::string all;
  for (const Dim& extent : shape) {
    if (!all.empty()) all += "x";
    all += extent.is_constant() ? extent.text() : "[" + extent.text() + "]";
  }
  return shape.empty() ? "scalar" : all;
}

std::string text(std::span<const int64_t> dims) { return text(to_shape(dims)); }

}  // namespace tare
