#include "graph/array.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/failure.h"
#include "graph/elements.h"

namespace tare {
namespace {

template <class T>
Array array_of(DataType type, Dims dims, std::span<const T> values) {
  Array array(type, std::move(dims));
  if (array.count() != std::ssize(values)) {
    fail("{} values do not fill a tensor of {}", values.size(), text(array.dims()));
  }
  std::copy(values.begin(), values.end(), array.as<T>().begin());
  return array;
}

}  // namespace

Array::Array(DataType type, Dims dims)
    : type_(type), dims_(std::move(dims)), count_(element_count(dims_)) {
  if (std::any_of(dims_.begin(), dims_.end(), [](int64_t extent) { return extent < 0; })) {
    fail("a tensor cannot have the extents {}", text(dims_));
  }
  // Unlike new[], calloc leaves fresh pages untouched.
  void* memory = std::calloc(std::max<int64_t>(count_, 1), size_of(type));
  if (memory == nullptr) {
    fail(ErrorCode::kDoesNotFit, "no memory for a {} tensor of {}", name_of(type), text(dims_));
  }
  data_.reset(static_cast<std::byte*>(memory), [](std::byte* bytes) { std::free(bytes); });
}

Array Array::of(Dims dims, std::span<const float> values) {
  return array_of(DataType::kFloat32, std::move(dims), values);
}

Array Array::of(Dims dims, std::span<const int64_t> values) {
  return array_of(DataType::kInt64, std::move(dims), values);
}

Array Array::converted(DataType type) const {
  if (type == type_) return *this;
  Array result(type, dims_);
  with_wide_type(*this, [&]<class T>(T) {
    std::array<T, 1024> block;
    for (int64_t first = 0; first < count_; first += block.size()) {
      const std::span<T> run(block.data(), std::min<int64_t>(block.size(), count_ - first));
      load(*this, first, 1, run);
      store<T>(run, result, first);
    }
  });
  return result;
}

Array Array::reshaped(Dims dims) const {
  ensure(element_count(dims) == count_, "a reshaped array keeps its count");
  Array result = *this;
  result.dims_ = std::move(dims);
  return result;
}

}  // namespace tare
