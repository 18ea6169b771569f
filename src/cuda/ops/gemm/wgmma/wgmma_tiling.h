// The ways in which wgmma_conv.cu can tile a GEMM, and how long each should take.
#pragma once

#include <string>
#include <vector>

#include "cuda/ops/cost.h"
#include "cuda/ops/gemm/wgmma/wgmma_layer.h"

namespace tare::cuda {

// As wgmma_tiles.cuh numbers them.
enum class Gather : uint8_t { kFlat, kIm2col, kPatch };

// What the tensors' layouts allow for one way of gathering.
struct Route {
  Gather gather = Gather::kFlat;
  bool staged = false;  // TMA can store the output
  int residual = -1;    // an operand that it can load in the same way
};

struct Tiling {
  Route route;
  int consumers = 1;
  int blocks = 1;  // of 64 rows, for each consumer
  bool ping_pong = false;
  int tile_n = 64;
  int split = 1;
  int per_sm = 1;  // thread blocks that must fit on a multiprocessor

  // What follows from those.
  int tile_k = 64;
  int threads = 0;
  bool direct = false;  // it could stage its results, and leaves that room to the rings
  Dim tiles = 0;
  Dim workers = 0;  // thread blocks, or clusters
  int x_stages = 0;
  int w_stages = 0;
  bool refill_x = false;  // whether a stage is ever used twice
  bool refill_w = false;
  int fold_loads = 0;   // if not 0, the sums are moved to other registers after this many loads
  int box_columns = 0;  // stored by one copy
  int staging_bytes = 0;
  int shared_bytes = 0;

  int tile_blocks() const { return ping_pong ? blocks : consumers * blocks; }
  std::string name() const;
};

std::vector<Tiling> tilings(const WgmmaLayer& layer, const Route& route, const Gpu& gpu);
Cost cost_of(const Problem& problem, const WgmmaLayer& layer, const Tiling& tiling, const Gpu& gpu);

// One tile's work, as both the fitting into shared memory and the estimate need it.
struct TileWork {
  int64_t loads;         // of x, for one thread block
  int64_t slabs;         // of weights
  int64_t x_load_bytes;  // moved by one load
  int64_t slab_bytes;
};
TileWork tile_work(const WgmmaLayer& layer, const Tiling& tiling);

}  // namespace tare::cuda
