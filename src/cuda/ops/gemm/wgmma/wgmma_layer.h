// A product as wgmma_conv.cu takes it: with constant weights, and with its groups and phases side
// by side among the columns.
#pragma once

#include "cuda/ops/gemm/atoms.h"
#include "cuda/ops/gemm/product.h"

namespace tare::cuda {

// A tensor on a product's five axes. Strides are bytes.
struct Grid {
  PerAxis<Dim> sizes;
  PerAxis<Dim> strides;

  Grid(const Axes& axes, const Strided& tensor);
  // The same tensor with all its pixels along kW, if they are evenly spaced.
  std::optional<Grid> as_line() const;
};

struct WgmmaLayer {
  Product product;
  Multiplier multiplier;
  int64_t in_channels = 0;    // of a group
  int64_t out_channels = 0;   // of all groups
  int element_bytes = 2;      // of x
  int result_bytes = 2;       // of y
  bool byte_weights = false;  // int8, for a float16 atom

  int64_t columns() const { return out_channels * product.phases(); }
  Dim rows() const {
    return product.extent[kW] * product.extent[kH] * product.extent[kD] * product.extent[kN];
  }
  // A patch's block of 64 rows is a square, or a line where there is no second axis.
  int block_side(Axis a) const {
    const bool is_line = product.extent[kH] == 1 && product.window[kH].size == 1;
    return !is_line ? 8 : (a == kW ? 64 : 1);
  }
  int64_t patch_side(Axis a) const { return block_side(a) - 1 + product.window[a].reach(); }
  // Input channels in a stage. It fixes the weights' layout, so it is the same for every tiling.
  int slice_channels() const;
  // Results of one byte are stored four to a register, so the weights' columns are shuffled for a
  // lane to end up with four neighbours.
  bool has_quads() const { return result_bytes == 1; }
};

// Nothing, and `why` set, for a product that has no such form.
std::optional<WgmmaLayer> as_wgmma_layer(const Problem& problem, const Product& product,
                                         const Gpu& gpu, std::string& why);

}  // namespace tare::cuda
