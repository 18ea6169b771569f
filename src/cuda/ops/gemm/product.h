// Convolutions and matrix products in one form, for the kernels built on product.cuh.
//
// The output divides into parts, each an independent product of a [rows, depth] by b [depth,
// columns]. Parts are the groups of a convolution, the phases of a transposed one (its results that
// are a whole number of strides apart, which use the same taps), and the batches along which b
// varies. Rows are all other positions. The depth is the channels of every tap.
#pragma once

#include <optional>
#include <string>

#include "cuda/ops/family.h"

namespace tare::cuda {

// How a kernel reads its operands. Constant weights are packed as [part][column][tap][channel].
struct ProductFormat {
  int chunk = 1;         // channels in one load
  int channel_step = 1;  // a tap's channels are padded with zeros to a multiple of this
  // For int8: each sixteen in the order in which a tensor core's threads take them.
  bool for_tensor_cores = false;
};

struct Product {
  // One spatial axis. In a phase, tap t of row r reads the input at
  // r * input_step + first_input + t * tap_step, and the filter at first_tap + t * filter_step.
  struct Axis {
    struct Phase {
      int64_t taps = 0;
      int64_t first_tap = 0;
      Dim first_input = 0;
    };
    std::vector<Phase> phases;
    int64_t size = 1;  // of the filter
    int64_t input_step = 1;
    int64_t tap_step = 1;
    int64_t filter_step = 1;
    bool is_checked = true;  // whether a tap can fall outside the input

    int64_t most_taps() const { return ceil_div(size, filter_step); }
  };

  const char* operation = "";  // "conv" or "matmul"
  std::string declined = {};   // if set, the kernels cannot express it
  int column_axis = 0;         // of y
  int depth_axis = 0;          // of a
  Shape parts = {};            // for each axis of y
  Shape rows = {};
  Dim columns = 0;  // of one part
  Dim channels = 0;
  std::vector<Axis> axes = {};

  // Counts at the usual shapes, for estimates.
  double usual_tiles(int tile_rows, int tile_columns) const;
  double usual_depth(int channel_step) const;  // the mean over the phases

  Dim tiles(int tile_rows, int tile_columns) const;
  Dim longest_depth(int channel_step) const;
  // How many neighbouring results, at most `most`, start aligned in every group.
  int result_run(int most) const;
};

// Nothing for other operators.
std::optional<Product> product_of(const Problem& problem);

// Empty if b is not constant.
std::vector<PackedWeight> packed_weights(const Problem& problem, const Product& product,
                                         const ProductFormat& format);

// All that product.cuh stands on, the epilogue included.
void declare_product(const Problem& problem, const ProductFormat& format, KernelSource& source);

}  // namespace tare::cuda
