// A convolution, or a product with a constant matrix, seen as one GEMM over five axes.
#pragma once

#include <array>
#include <optional>

#include "cuda/ops/axes.h"

namespace tare::cuda {

// A tensor on those axes. Strides are bytes.
struct Grid {
  PerAxis<Dim> sizes;
  PerAxis<Dim> strides;

  Dim pixels() const { return sizes[kW] * sizes[kH] * sizes[kD] * sizes[kN]; }
  // The same tensor with all its pixels along kW, if they are evenly spaced.
  std::optional<Grid> as_line() const;
};

// A matrix's rows are kW, and its batch axes follow.
struct ImplicitGemm : Axes {
  // A transposed convolution whose taps do not overlap turns each pixel into a cell of this size,
  // and has one set of columns for each place in it.
  PerAxis<int64_t> cell = {1, 1, 1, 1, 1};
  // Of a ResampledConv: this many rows make one output pixel, or one row makes this many. A stripe
  // may lack the first few copies.
  PerAxis<int64_t> pool = {1, 1, 1, 1, 1};
  PerAxis<int64_t> copies = {1, 1, 1, 1, 1};
  PerAxis<Dim> copies_skipped = {0, 0, 0, 0, 0};
  PerAxis<Dim> extent;  // the rows: convolved pixels, or cells
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  bool byte_weights = false;  // int8
  // Where the weights' constant has its channels; taps follow in row-major order.
  int weight_in_axis = 0;
  int weight_out_axis = 0;

  int64_t phases() const { return cell[kW] * cell[kH] * cell[kD]; }
  bool is_pooled() const { return pool[kW] > 1; }
  double outputs_per_sum() const {
    return 1.0 * (copies[kW] * copies[kH] * copies[kD]) / (pool[kW] * pool[kH] * pool[kD]);
  }
  int64_t columns() const { return out_channels * phases(); }
  Dim rows() const { return extent[kW] * extent[kH] * extent[kD] * extent[kN]; }
  bool is_pointwise() const;  // row r reads pixel r, and nothing else

  Grid grid(const Strided& tensor) const;
};

// Nothing, and `why` set, for a Conv, ResampledConv or MatMul that has no such form.
std::optional<ImplicitGemm> as_implicit_gemm(const Problem& problem, std::string& why);

}  // namespace tare::cuda
