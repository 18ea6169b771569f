// A step's views as operations see them: plain numbers, and nothing on the heap.
#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>

#include "base/element.h"
#include "cpu/runtime/layout.h"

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

template <class T>
T read(const Tensor& tensor, int64_t offset) {
  return with_element_type(tensor.type, [&]<class Stored>(Stored) {
    return widened<T>(reinterpret_cast<const Stored*>(tensor.data)[offset]);
  });
}

}  // namespace tare::cpu
