// What the kernels that are built on product.cuh need: its declarations, and packed weights.
#pragma once

#include "cuda/ops/gemm/product.h"

namespace tare::cuda {

// How a kernel reads its operands. Constant weights are packed as [part][column][tap][channel].
struct ProductFormat {
  enum class Weights : uint8_t {
    kAsTheyAre,
    kInterleaved,  // int8: each sixteen in the order in which a float16 atom's threads take them
    kRounded,      // to TF32
    kSplit,        // each eight into two bfloat16 parts
  };

  int chunk = 1;         // channels that lie together in the depth
  int channel_step = 1;  // a tap's channels are padded with zeros to a multiple of this,
  int column_step = 1;   // and a column's weights to a multiple of this
  Weights weights = Weights::kAsTheyAre;

  int64_t column_length(const Product& product) const;  // of packed weights
};

// Empty if b is not constant.
std::vector<PackedWeight> packed_weights(const Problem& problem, const Product& product,
                                         const ProductFormat& format);

// All that product.cuh stands on, the epilogue included.
void declare_product(const Problem& problem, const Product& product, const ProductFormat& format,
                     KernelSource& source);

// How many neighbouring channels, at most `most`, one aligned load can take in every tap and group.
// `axis` is the tensor's own for them.
int channel_run(const Strided& tensor, int axis, const Product& product, int most);

}  // namespace tare::cuda
