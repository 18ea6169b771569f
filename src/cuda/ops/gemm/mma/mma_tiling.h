// The ways in which product_mma.cu can load and tile a product, and how long each should take.
#pragma once

#include <algorithm>

#include "cuda/ops/gemm/atoms.h"
#include "cuda/ops/gemm/product_source.h"

namespace tare::cuda {

// What is the same for all tilings of a problem.
struct MmaOperands {
  // How one of them reaches shared memory.
  struct LoadPath {
    int held_run = 0;  // 0: by cp.async. Else through registers, in loads of this many elements
    int64_t element_bytes = 2;  // in global memory
    bool along_lines = false;   // its depth is not contiguous

    // Loads for each 16 bytes of shared memory, and the registers that they hold.
    int loads(int piece) const { return held_run == 0 ? 0 : piece / held_run; }
    int64_t registers(int piece) const {
      return loads(piece) * ceil_div(held_run * element_bytes, 4);
    }
  };

  Multiplier multiplier;
  int piece = 8;  // elements in 16 bytes of shared memory
  ProductFormat format = {};
  LoadPath a = {};
  LoadPath b = {};
  bool columns_inside = false;
  int64_t longest_depth = 0;

  bool is_held() const { return a.held_run > 0 || b.held_run > 0; }
  bool has_byte_weights() const { return format.weights == ProductFormat::Weights::kInterleaved; }
};

struct MmaTiling {
  int rows;
  int columns;
  int depth_bytes;
  int warp_rows;
  int warp_columns;
  int slices;
  int stages;

  // What follows from those, a problem and a GPU.
  int depth = 0;
  int stage_bytes = 0;
  bool fits_ring = false;  // the whole depth is loaded at the start
  int shared_bytes = 0;
  int blocks_per_sm = 1;

  int threads() const { return rows / warp_rows * (columns / warp_columns) * slices * 32; }
  int sums() const { return warp_rows * warp_columns / 32; }  // of a thread
  // Of a thread's rows, how many are finished together.
  int batch() const { return warp_columns <= 32 ? std::min(warp_rows / 8, 4) : 2; }
};

std::vector<MmaTiling> mma_tilings(const Product& product, const MmaOperands& operands,
                                   const Gpu& gpu);
Cost cost_of(const Problem& problem, const Product& product, const MmaOperands& operands,
             const MmaTiling& tiling, const Target& target);

}  // namespace tare::cuda
