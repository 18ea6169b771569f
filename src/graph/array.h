// A dense, row-major tensor in host memory, for constants and reference results.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/numbers.h"

namespace tare {

// Copies share their elements.
class Array {
 public:
  Array() = default;
  Array(DataType type, Dims dims);  // zeroed
  static Array of(Dims dims, std::span<const float> values);
  static Array of(Dims dims, std::span<const int64_t> values);

  DataType type() const { return type_; }
  const Dims& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t count() const { return count_; }

  std::span<std::byte> bytes() const {
    return {data_.get(), static_cast<size_t>(count_ * size_of(type_))};
  }
  // T must be type()'s C++ type: uint16_t for float16, uint8_t for bool.
  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(data_.get()), static_cast<size_t>(count_)};
  }

  Array converted(DataType type) const;  // as Fn::kCast does; itself if it has that type
  Array reshaped(Dims dims) const;

 private:
  DataType type_ = DataType::kFloat32;
  Dims dims_ = {0};
  int64_t count_ = 0;
  std::shared_ptr<std::byte[]> data_;
};

}  // namespace tare
