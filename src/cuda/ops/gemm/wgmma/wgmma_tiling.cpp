#include "cuda/ops/gemm/wgmma/wgmma_tiling.h"

#include <algorithm>
#include <numeric>

#include "base/failure.h"

namespace tare::cuda {
namespace {

constexpr int kBarrierBytes = 1024;       // for each kMostWStages
constexpr int kDriverSharedBytes = 1024;  // which it keeps for each thread block
constexpr int64_t kMostXStages = 12;
constexpr int64_t kMostWStages = 40;
// Tensor cores round each sum towards zero. For split float32, that shrinks a result by about 4e-9
// for each of its products: as much as the splitting loses, at the first of these depths.
constexpr int64_t kLongestChain = 1024;
constexpr int64_t kFoldedChain = 512;

// Tile widths that waste little on the last tile.
std::vector<int> widths(const WgmmaLayer& layer) {
  const int64_t columns = layer.columns() / layer.product.groups;
  const int64_t step = layer.has_quads() && layer.product.groups == 1 ? 32 : 16;
  std::vector<int> all;
  for (const int64_t most : {32, 64, 96, 128, 192, 256}) {
    int64_t width = round_up(ceil_div(columns, ceil_div(columns, most)), step);
    while (layer.product.groups > 1 && columns % width != 0) width -= step;
    const bool wasteful = width > 64 && round_up(columns, width) * 8 > round_up(columns, step) * 9;
    const bool awkward = width > 64 && width % 32 != 0 && width < columns && columns % width != 0;
    if (!wasteful && !awkward && std::count(all.begin(), all.end(), width) == 0) {
      all.push_back(static_cast<int>(width));
    }
  }
  return all;
}

bool has_registers(const WgmmaLayer& layer, const Tiling& t) {
  // Each of a multiprocessor's four quarters has 512 registers a lane, handed out in eights.
  const int64_t registers = 512 / ceil_div(t.threads / 32 * t.per_sm, 4) / 8 * 8;
  const int sums = t.blocks * t.tile_n / 2;
  if (t.split > 1 && sums > 64) return false;
  const int others = layer.multiplier.splits ? 24 + 16 * t.blocks : 32;  // fragments among them
  return sums + std::max(t.fold_loads > 0 ? sums : 0, t.split > 1 ? sums / t.split : 0) + others <=
         registers;
}

Dim count_blocks(const WgmmaLayer& layer, Gather gather) {
  if (gather != Gather::kPatch) return ceil_div(layer.rows(), 64);
  return ceil_div(layer.product.extent[kW], layer.block_side(kW)) *
         ceil_div(layer.product.extent[kH], layer.block_side(kH)) * layer.product.extent[kD] *
         layer.product.extent[kN];
}

// Fills the tiling's share of a multiprocessor with stages. False if too few fit.
bool fit_stages(const WgmmaLayer& layer, const Gpu& gpu, int64_t turns, bool keeps_columns,
                Tiling& t) {
  const TileWork work = tile_work(layer, t);
  const bool patch = t.route.gather == Gather::kPatch;
  const int64_t x_bytes = t.tile_blocks() * round_up(work.x_load_bytes / t.tile_blocks(), 1024);
  const int64_t w_bytes = round_up(work.slab_bytes, 1024);
  t.staging_bytes =
      t.blocks * 16 * t.tile_n * (t.split > 1 ? 4 : (t.route.staged ? layer.result_bytes : 0));
  // A long filter has many small slabs, which may still all fit.
  const int64_t barrier_sets =
      std::min<int64_t>(ceil_div(work.slabs / work.loads, kMostWStages), 4);
  const int64_t fixed = 4 * t.consumers * t.staging_bytes + barrier_sets * kBarrierBytes;
  const int64_t room = gpu.shared_per_multiprocessor / t.per_sm - kDriverSharedBytes - fixed;

  const int64_t most_x = std::min(work.loads * turns, kMostXStages);
  const int64_t least_x = std::min<int64_t>(most_x, patch && layer.product.taps() > 1 ? 2 : 3);
  int64_t x_stages = 0;
  int64_t w_stages = work.slabs;
  t.refill_w = !keeps_columns || work.slabs > barrier_sets * kMostWStages ||
               work.slabs * w_bytes + least_x * x_bytes > room;
  if (t.refill_w) {
    x_stages = work.slabs > work.loads ? least_x : std::min(most_x, room / (x_bytes + w_bytes));
    w_stages = std::min({work.slabs * turns, kMostWStages, (room - x_stages * x_bytes) / w_bytes});
    if (x_stages < least_x || w_stages < std::min<int64_t>(3, work.slabs * turns)) return false;
  } else {
    x_stages = std::min(most_x, (room - w_stages * w_bytes) / x_bytes);
  }
  t.refill_x = x_stages < work.loads * turns;
  t.x_stages = static_cast<int>(x_stages);
  t.w_stages = static_cast<int>(w_stages);
  t.shared_bytes = static_cast<int>(fixed + x_stages * x_bytes + w_stages * w_bytes);
  return true;
}

// Works out the rest of a tiling. False if it cannot run, or plainly should not.
bool complete(const WgmmaLayer& layer, const Dim& blocks, const Gpu& gpu, Tiling& t) {
  t.threads = 128 * t.consumers + (layer.byte_weights ? 128 : 64);
  if (layer.multiplier.splits) {
    const TileWork work = tile_work(layer, t);
    const int64_t depth = work.slabs * t.tile_k;
    if (depth > kLongestChain)
      t.fold_loads = static_cast<int>(ceil_div(kFoldedChain * work.loads, depth));
  }
  if (!has_registers(layer, t) || t.tile_n % (8 * t.split) != 0) return false;
  // A warp pools its own sums, so they must be whole, and hold both planes.
  if (layer.product.is_pooled() && (t.split > 1 || t.blocks % layer.product.pool[kD] != 0))
    return false;
  if (t.consumers == 1 && t.blocks != layer.product.pool[kD]) return false;
  t.box_columns = std::gcd(std::gcd(t.tile_n, std::max(128 / layer.result_bytes, 1)),
                           layer.product.phases() > 1 ? layer.out_channels : 0);
  if (t.direct &&
      (!t.route.staged || t.split > 1 || t.per_sm > 1 || t.tile_blocks() * t.tile_n < 256))
    return false;
  if (t.direct || t.box_columns * layer.result_bytes < 32) t.route = {t.route.gather};
  const int64_t across = ceil_div(layer.columns(), t.tile_n);
  const int64_t most_blocks = blocks.highest();
  const int64_t tiles = ceil_div(most_blocks, t.tile_blocks()) * across;
  const int64_t slots = int64_t{gpu.multiprocessors} * t.per_sm;
  if (t.tile_blocks() > 1 && t.tile_blocks() >= 2 * most_blocks) return false;
  if (t.split > 1) {
    Tiling unsplit = t;
    unsplit.split = 1;
    if (t.ping_pong || tiles * t.split > std::min(slots, gpu.multiprocessors * int64_t{3} / 2) ||
        t.split > tile_work(layer, unsplit).loads) {
      return false;
    }
    t.route = {t.route.gather};
  }
  // A worker that keeps to its columns may keep their weights, so give up a few where that is free.
  const int64_t turns = ceil_div(tiles, slots);
  const int64_t even = slots / across * across;
  const int64_t workers = even > 0 && ceil_div(tiles, even) == turns ? even : slots;
  if (t.ping_pong && turns == 1) return false;
  if (t.tile_n <= 32 && across > 1 && turns > 2) return false;
  if (!fit_stages(layer, gpu, turns, turns == 1 || workers % across == 0, t)) return false;
  // If it fits twice, it is the same as the tiling that says so.
  const bool fits_twice =
      2 * (t.shared_bytes + kDriverSharedBytes) <= gpu.shared_per_multiprocessor;
  if (t.per_sm == 1 && t.consumers == 1 && turns == 1 && fits_twice) return false;
  t.tiles = ceil_div(blocks, t.tile_blocks()) * across;
  t.workers = min(t.tiles, workers);
  return true;
}

}  // namespace

std::string Tiling::name() const {
  constexpr std::array<std::string_view, 3> kGathers = {"flat", "im2col", "patch"};
  return fmt::format("{}-{}x{}-{}{}{}{}{}", kGathers.at(static_cast<size_t>(route.gather)),
                     64 * tile_blocks(), tile_n, ping_pong ? "turns" : "groups", consumers,
                     split > 1 ? fmt::format("-split{}", split) : "", per_sm > 1 ? "-half" : "",
                     direct ? "-direct" : "");
}

TileWork tile_work(const WgmmaLayer& layer, const Tiling& t) {
  const bool patch = t.route.gather == Gather::kPatch;
  const int64_t slabs_per_load =
      patch ? layer.product.window[kW].size * layer.product.window[kH].size : 1;
  const int64_t all_loads =
      ceil_div(layer.in_channels, t.tile_k) * layer.product.taps() / slabs_per_load;
  const int64_t loads = ceil_div(all_loads, t.split);
  const int64_t pixels = patch ? layer.patch_side(kW) * layer.patch_side(kH) : 64;
  return {.loads = loads,
          .slabs = loads * slabs_per_load,
          .x_load_bytes = t.tile_blocks() * pixels * t.tile_k * layer.element_bytes,
          .slab_bytes = int64_t{layer.element_bytes} * t.tile_n * t.tile_k};
}

std::vector<Tiling> tilings(const WgmmaLayer& layer, const Route& route, const Gpu& gpu) {
  struct ConsumerShape {
    int consumers;
    int blocks;
    bool ping_pong;
  };
  constexpr std::array<ConsumerShape, 7> kConsumerShapes = {{{1, 1, false},
                                                             {1, 2, false},
                                                             {2, 1, false},
                                                             {3, 1, false},
                                                             {2, 2, false},
                                                             {2, 1, true},
                                                             {2, 2, true}}};
  const Dim blocks = count_blocks(layer, route.gather);
  std::vector<Tiling> all;
  for (const int tile_n : widths(layer)) {
    for (const ConsumerShape& shape : kConsumerShapes) {
      for (const int split : {1, 2, 4, 8}) {
        for (const int per_sm : {2, 1}) {
          Tiling tiling = {route,  shape.consumers, shape.blocks, shape.ping_pong,
                           tile_n, split,           per_sm,       layer.slice_channels()};
          if (layer.result_bytes == 4) {  // whose staging buffers would crowd a large tile
            Tiling direct = tiling;
            direct.direct = true;
            if (complete(layer, blocks, gpu, direct)) all.push_back(std::move(direct));
          }
          if (complete(layer, blocks, gpu, tiling)) all.push_back(std::move(tiling));
        }
      }
    }
  }
  return all;
}

}  // namespace tare::cuda
