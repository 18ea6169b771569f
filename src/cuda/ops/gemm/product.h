// Convolutions and matrix products in one form, for every family.
//
// The output divides into parts, each an independent product of a [rows, depth] by b [depth,
// columns]. Parts are the groups of a convolution, the phases of a transposed one (its results that
// are a whole number of strides apart, which use the same taps), and the batches along which b
// varies. Rows are all other positions. The depth is the channels of every tap.
#pragma once

#include <optional>

#include "cuda/ops/axes.h"
#include "cuda/ops/family.h"

namespace tare::cuda {

// As Axes, a matrix's rows are kW and its batch axes follow. A window is the inputs behind one row,
// which for a transposed convolution holds only if has_even_phases().
struct Product : Axes {
  const char* operation = "";  // "conv" or "matmul"
  int column_axis = 0;         // of y, and the depth's axis in a
  int b_column_axis = 0;
  int b_depth_axis = 0;
  Shape parts = {};  // for each axis of y
  Shape rows = {};
  Dim columns = 0;  // of one part
  Dim channels = 0;

  std::vector<ops::Sliding> filter = {};  // the convolution's own axes
  int64_t groups = 1;
  bool transposed = false;

  // A row makes a cell of results, one in each phase.
  PerAxis<int64_t> cell = {1, 1, 1, 1, 1};
  // Of a ResampledConv: this many rows make one output pixel, or one row makes this many.
  PerAxis<int64_t> pool = {1, 1, 1, 1, 1};
  PerAxis<int64_t> copies = {1, 1, 1, 1, 1};
  // Results of the first row that lie before the output, and the rows that then cover it.
  PerAxis<Dim> skipped = {0, 0, 0, 0, 0};
  PerAxis<Dim> extent = {};

  int64_t phases() const { return cell[kW] * cell[kH] * cell[kD]; }
  bool has_even_phases() const;  // they all read the same window, and all of it
  bool is_pointwise() const;     // row r reads pixel r, and nothing else
  bool is_pooled() const { return pool[kW] > 1; }
  double outputs_per_sum() const {
    return 1.0 * (copies[kW] * copies[kH] * copies[kD]) / (pool[kW] * pool[kH] * pool[kD]);
  }
  // Between the taps of a phase, in the filter.
  int64_t filter_step(const ops::Sliding& sliding) const;
  int64_t most_taps(const ops::Sliding& sliding) const {
    return ceil_div(sliding.size, filter_step(sliding));
  }
  // Of one result, were the filter not divided among phases.
  int64_t whole_depth() const;

  // Counts at the usual shapes, for estimates.
  double usual_tiles(int tile_rows, int tile_columns) const;
  double usual_depth(int channel_step) const;  // the mean over the phases

  Dim tiles(int tile_rows, int tile_columns) const;
  Dim longest_depth(int channel_step) const;
  // How many neighbouring results, at most `most`, start aligned in every group.
  int result_run(int most) const;
};

// Of a Conv, ResampledConv or MatMul, and nothing for other operators.
std::optional<Product> product_of(const Problem& problem);

// As Problem::bytes(), but for the inputs that a stride steps over.
double moved_bytes(const Problem& problem, const Product& product);

// The epilogue's operands that are as large as the output, such as a residual.
std::vector<int> varying_operands(const Problem& problem);

// The families of products.
void offer_wgmma(const Problem& problem, const Product& product, const Target& target,
                 Offers& offers);
void offer_mma_product(const Problem& problem, const Product& product, const Target& target,
                       Offers& offers);
void offer_plain_product(const Problem& problem, const Product& product, const Target& target,
                         Offers& offers);

}  // namespace tare::cuda
