#include "cuda/ops/gemm/wgmma/wgmma_tiling.h"

#include <algorithm>
#include <numeric>

#include "base/failure.h"

namespace tare::cuda {
namespace {

constexpr int kBarrierBytes = 1024;
constexpr int kDriverSharedBytes = 1024;  // which it keeps for each thread block
constexpr int64_t kMostXStages = 12;
constexpr int64_t kMostWStages = 40;

// Tile widths that waste little on the last tile.
std::vector<int> widths(const ImplicitGemm& gemm) {
  const int64_t columns = gemm.columns();
  std::vector<int> all;
  for (const int64_t most : {32, 64, 96, 128, 192, 256}) {
    const int64_t width = round_up(ceil_div(columns, ceil_div(columns, most)), 16);
    const bool wasteful = width > 64 && round_up(columns, width) * 8 > round_up(columns, 16) * 9;
    const bool awkward = width > 64 && width % 32 != 0 && width < columns && columns % width != 0;
    if (!wasteful && !awkward && std::count(all.begin(), all.end(), width) == 0) {
      all.push_back(static_cast<int>(width));
    }
  }
  return all;
}

bool has_registers(const Tiling& t) {
  // Each of a multiprocessor's four quarters has 512 registers a lane, handed out in eights.
  const int64_t registers = 512 / ceil_div(t.threads / 32 * t.per_sm, 4) / 8 * 8;
  const int sums = t.blocks * t.tile_n / 2;
  if (t.split > 1 && sums > 64) return false;
  return sums + (t.split > 1 ? sums / t.split : 0) + 32 <= registers;
}

Dim count_blocks(const ImplicitGemm& gemm, Gather gather) {
  if (gather != Gather::kPatch) return ceil_div(gemm.rows(), 64);
  return ceil_div(gemm.extent[kW], 8) * ceil_div(gemm.extent[kH], 8) * gemm.extent[kD] *
         gemm.extent[kN];
}

// Fills the tiling's share of a multiprocessor with stages. False if too few fit.
bool fit_stages(const ImplicitGemm& gemm, const Gpu& gpu, int64_t turns, bool keeps_columns,
                Tiling& t) {
  const TileWork work = tile_work(gemm, t);
  const bool patch = t.route.gather == Gather::kPatch;
  const int64_t x_bytes = t.tile_blocks() * round_up(work.x_load_bytes / t.tile_blocks(), 1024);
  const int64_t w_bytes = round_up(work.slab_bytes, 1024);
  t.staging_bytes = t.blocks * 16 * t.tile_n * (t.split > 1 ? 4 : (t.route.staged ? 2 : 0));
  const int64_t fixed = 4 * t.consumers * t.staging_bytes + kBarrierBytes;
  const int64_t room = gpu.shared_per_multiprocessor / t.per_sm - kDriverSharedBytes - fixed;

  const int64_t most_x = std::min(work.loads * turns, kMostXStages);
  const int64_t least_x = std::min<int64_t>(most_x, patch && gemm.taps() > 1 ? 2 : 3);
  int64_t x_stages = 0;
  int64_t w_stages = work.slabs;
  t.refill_w = !keeps_columns || work.slabs > kMostWStages ||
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
bool complete(const ImplicitGemm& gemm, const Dim& blocks, const Gpu& gpu, Tiling& t) {
  t.threads = 128 * t.consumers + (gemm.byte_weights ? 128 : 64);
  if (!has_registers(t) || t.tile_n % (8 * t.split) != 0) return false;
  // A warp pools its own sums, so they must be whole, and hold both planes.
  if (gemm.is_pooled() && (t.split > 1 || t.blocks % gemm.pool[kD] != 0)) return false;
  if (t.consumers == 1 && t.blocks != gemm.pool[kD]) return false;
  t.box_columns = std::gcd(std::gcd(t.tile_n, 64), gemm.phases() > 1 ? gemm.out_channels : 0);
  const int64_t across = ceil_div(gemm.columns(), t.tile_n);
  const int64_t most_blocks = blocks.highest();
  const int64_t tiles = ceil_div(most_blocks, t.tile_blocks()) * across;
  const int64_t slots = int64_t{gpu.multiprocessors} * t.per_sm;
  if (t.tile_blocks() > 1 && t.tile_blocks() >= 2 * most_blocks) return false;
  if (t.split > 1) {
    Tiling unsplit = t;
    unsplit.split = 1;
    if (t.ping_pong || tiles * t.split > std::min(slots, gpu.multiprocessors * int64_t{3} / 2) ||
        t.split > tile_work(gemm, unsplit).loads) {
      return false;
    }
    t.route.staged = false;
    t.route.residual = -1;
  }
  // A worker that keeps to its columns may keep their weights, so give up a few where that is free.
  const int64_t turns = ceil_div(tiles, slots);
  const int64_t even = slots / across * across;
  const int64_t workers = even > 0 && ceil_div(tiles, even) == turns ? even : slots;
  if (t.ping_pong && turns == 1) return false;
  if (t.tile_n <= 32 && across > 1 && turns > 2) return false;
  if (!fit_stages(gemm, gpu, turns, turns == 1 || workers % across == 0, t)) return false;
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
  return fmt::format("{}-{}x{}-{}{}{}{}", kGathers.at(static_cast<size_t>(route.gather)),
                     64 * tile_blocks(), tile_n, ping_pong ? "turns" : "groups", consumers,
                     split > 1 ? fmt::format("-split{}", split) : "", per_sm > 1 ? "-half" : "");
}

int slice_channels(const ImplicitGemm& gemm) {
  const int64_t channels = gemm.in_channels;
  if (channels <= 16) return 16;
  return channels < 256 && round_up(channels, 32) < round_up(channels, 64) ? 32 : 64;
}

TileWork tile_work(const ImplicitGemm& gemm, const Tiling& t) {
  const bool patch = t.route.gather == Gather::kPatch;
  const int64_t slabs_per_load = patch ? gemm.window[kW].size * gemm.window[kH].size : 1;
  const int64_t all_loads = ceil_div(gemm.in_channels, t.tile_k) * gemm.taps() / slabs_per_load;
  const int64_t loads = ceil_div(all_loads, t.split);
  const int64_t pixels = patch ? patch_side(gemm.window[kW]) * patch_side(gemm.window[kH]) : 64;
  return {.loads = loads,
          .slabs = loads * slabs_per_load,
          .x_load_bytes = t.tile_blocks() * pixels * t.tile_k * 2,
          .slab_bytes = int64_t{2} * t.tile_n * t.tile_k};
}

std::vector<Tiling> tilings(const ImplicitGemm& gemm, const Route& route, const Gpu& gpu) {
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
  const Dim blocks = count_blocks(gemm, route.gather);
  std::vector<Tiling> all;
  for (const int tile_n : widths(gemm)) {
    for (const ConsumerShape& shape : kConsumerShapes) {
      for (const int split : {1, 2, 4, 8}) {
        for (const int per_sm : {2, 1}) {
          Tiling tiling = {route,  shape.consumers, shape.blocks, shape.ping_pong,
                           tile_n, split,           per_sm,       slice_channels(gemm)};
          if (complete(gemm, blocks, gpu, tiling)) all.push_back(std::move(tiling));
        }
      }
    }
  }
  return all;
}

}  // namespace tare::cuda
