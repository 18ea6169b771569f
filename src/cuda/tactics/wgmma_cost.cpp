// The estimated time of a tiling of wgmma_conv.cu.
#include <algorithm>
#include <cmath>

#include "cuda/tactics/family.h"
#include "cuda/tactics/wgmma_tiling.h"

namespace tare::cuda {

double estimate_seconds(const Problem& problem, const ImplicitGemm& gemm, const Tiling& t,
                        const Target& target) {
  const TileWork work = tile_work(gemm, t);
  const int64_t tiles = t.tiles.at_usual() * t.split;
  const double turns = ceil_div(tiles, target.gpu.multiprocessors);
  const double steps = work.slabs * t.tile_k / 16.0;
  const double multiply = t.tile_blocks() * steps * std::max(t.tile_n / 2.0, 18 + t.tile_n / 4.0);
  const double w_bytes = work.slabs * work.slab_bytes * (t.refill_w ? 1.0 : 0.3 / turns);
  const double load =
      (work.loads * t.tile_blocks() * (work.x_load_bytes / t.tile_blocks() / t.tile_k / 2) *
           std::max(2.0 * t.tile_k, 96.0) +
       w_bytes) /
      44;
  const double store = t.tile_blocks() * t.tile_n * (t.route.staged ? 4.0 : 7.0) + 300;
  const bool hidden = t.take_turns || t.workers.at_usual() > target.gpu.multiprocessors;
  const double busy =
      std::pow(std::pow(multiply, 4) + std::pow(load, 4) + (hidden ? std::pow(store, 4) : 0), 0.25);
  const double clocks = turns * busy + (hidden ? 1 : turns) * store + (t.split > 1 ? 600 : 0) +
                        (t.shared_bytes > 113 * 1024 ? 900 : 0);
  const double memory = memory_seconds(target, problem.bytes());
  return 1e-6 + std::pow(std::pow(clocks / 1.75e9, 3) + std::pow(memory, 3), 1 / 3.0);
}

}  // namespace tare::cuda
