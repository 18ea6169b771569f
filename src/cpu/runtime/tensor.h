// A step's views as operations see them: plain numbers, and nothing on the heap.
#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>

#include "base/formula.h"

namespace tare::cpu {

// A number for each axis.
using PerAxis = std::array<int64_t, kMaxRank>;

// Some axes, outermost first.
class Axes {
 public:
  Axes() = default;
  Axes(std::initializer_list<int> axes) {
    for (const int axis : axes) push_back(axis);
  }
  static Axes range(int begin, int end);

  void push_back(int axis) { axes_[count_++] = axis; }
  int size() const { return count_; }
  int operator[](int i) const { return axes_[i]; }
  const int* begin() const { return axes_.data(); }
  const int* end() const { return axes_.data() + count_; }
  int* begin() { return axes_.data(); }
  int* end() { return axes_.data() + count_; }

  bool has(int axis) const;
  Axes without(const Axes& others) const;

 private:
  std::array<int, kMaxRank> axes_ = {};
  int count_ = 0;
};

struct Tensor {
  std::byte* data = nullptr;
  DataType type = DataType::kFloat32;
  int rank = 0;
  PerAxis shape = {};    // 0 beyond the rank
  PerAxis strides = {};  // elements; 0 along an axis of extent 1

  Axes axes() const { return Axes::range(0, rank); }
  int64_t count(const Axes& axes) const;
  int64_t count() const { return count(axes()); }
  int64_t offset(const PerAxis& position) const;
  const float* floats() const { return reinterpret_cast<const float*>(data); }
  // Whether it can be read in place, as vectors along `axis`.
  bool is_dense_along(int axis) const {
    return type == DataType::kFloat32 && (strides[axis] == 1 || shape[axis] == 1);
  }

  // `axes` in the order in which they lie in memory. Those that do not move come first.
  Axes by_stride(Axes axes) const;
  // Sets those of the position's `axes` to what is number `index` in their row-major order.
  void locate(const Axes& axes, int64_t index, PerAxis& position) const;
};

// Calls body(T()) with the C++ type of an element: Half, or Truth for bool.
enum class Half : uint16_t {};
enum class Truth : uint8_t {};
template <class Body>
decltype(auto) with_type(DataType type, Body&& body) {
  switch (type) {
    case DataType::kFloat32: return body(float());
    case DataType::kFloat16: return body(Half());
    case DataType::kInt64: return body(int64_t());
    case DataType::kInt32: return body(int32_t());
    case DataType::kInt8: return body(int8_t());
    case DataType::kUint8: return body(uint8_t());
    default: return body(Truth());
  }
}

// Calls body(float()) or body(int64_t()), by what arithmetic on `type` is done in.
template <class Body>
void with_wide_type(DataType type, Body&& body) {
  if (is_float(type)) {
    body(float());
  } else {
    body(int64_t());
  }
}

// An element as a float or an int64_t.
template <class To, class From>
To widened(From value) {
  if constexpr (std::is_same_v<From, Half>) {
    return widened<To>(from_half(static_cast<uint16_t>(value)));
  } else if constexpr (std::is_same_v<From, float> && !std::is_same_v<To, float>) {
    return cast_to_integer(value, DataType::kInt64);
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
T read(const Tensor& tensor, int64_t offset) {
  return with_type(tensor.type, [&]<class Stored>(Stored) {
    return widened<T>(reinterpret_cast<const Stored*>(tensor.data)[offset]);
  });
}

}  // namespace tare::cpu
