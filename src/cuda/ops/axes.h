// Tensors of one to three spatial axes, all seen as having five, as axes.cuh sees them.
#pragma once

#include <array>
#include <span>

#include "cuda/compile/kernel_source.h"
#include "graph/ops/sliding.h"

namespace tare::cuda {

// Innermost first, which is TMA's order.
enum Axis : uint8_t { kC, kW, kH, kD, kN, kAxes };

template <class T>
using PerAxis = std::array<T, kAxes>;

// A window that slides over such tensors.
struct Axes {
  PerAxis<int64_t> axis = {};  // the tensors' own number for each; -1 where they have none
  PerAxis<ops::Sliding> window = {};

  static Axes of(std::span<const ops::Sliding> spatial);  // for [N, C, space...]

  int64_t taps() const { return window[kW].size * window[kH].size * window[kD].size; }
  Dim size(const TensorType& tensor, Axis a) const {
    return axis[a] < 0 ? 1 : tensor.shape[axis[a]];
  }
  // Tiles of `wide` x `high` pixels in all of a tensor's planes.
  Dim tiles(const TensorType& tensor, int64_t wide, int64_t high) const;

  // Declares kAxis, kFilter, kStride, kDilation and p.pad.
  void describe(KernelSource& source) const;
};

}  // namespace tare::cuda
