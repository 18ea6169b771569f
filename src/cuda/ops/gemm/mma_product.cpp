// Convolutions and matrix products by mma.sync. See product_mma.cu.
#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "cuda/ops/families.h"
#include "cuda/ops/gemm/product.h"

namespace tare::cuda {
namespace {

constexpr int kChunk = 8;  // halves in one copy

struct Tiling {
  int rows;
  int columns;
  int depth;
  int warp_rows;
  int warp_columns;
  int slices;
  int stages;

  int threads() const { return rows / warp_rows * (columns / warp_columns) * slices * 32; }
  int sums() const { return warp_rows * warp_columns / 32; }  // of a thread
};

constexpr Tiling kTilings[] = {
    // Large: the most multiplies for each byte of shared memory that is read.
    {256, 128, 64, 64, 64, 1, 3},
    {128, 256, 64, 64, 64, 1, 3},
    {128, 128, 64, 64, 64, 1, 3},
    {128, 128, 32, 64, 64, 1, 4},
    {128, 128, 64, 64, 32, 1, 3},
    {256, 64, 32, 64, 64, 1, 4},
    // Medium, and narrow: several blocks share a multiprocessor and hide each other's epilogues.
    {128, 64, 64, 64, 32, 1, 3},
    {128, 64, 32, 32, 32, 1, 3},
    {64, 128, 64, 32, 64, 1, 3},
    {64, 64, 64, 32, 32, 1, 4},
    {256, 32, 32, 64, 32, 1, 3},
    {128, 32, 32, 32, 32, 1, 3},
    {128, 16, 32, 32, 16, 1, 3},
    // Small: warps share the depth, so that a single image still fills the GPU.
    {128, 64, 128, 64, 32, 2, 3},
    {64, 64, 128, 32, 32, 2, 3},
    {64, 32, 64, 16, 32, 1, 4},
    {64, 32, 128, 32, 32, 4, 4},
    {32, 32, 128, 16, 32, 4, 4},
    {32, 16, 256, 32, 16, 8, 4},
    {16, 32, 256, 16, 32, 8, 4},
    {16, 16, 256, 16, 16, 8, 4},
};

// What is the same for all tilings of a problem.
struct Operands {
  ProductFormat format;
  bool columns_inside = false;
  int64_t b_bytes = 2;  // of an element
  int64_t longest_depth = 0;
};

// A tiling fitted to a problem and a GPU.
struct Fitted : Tiling {
  bool fits_ring = false;  // the whole depth is loaded at the start
  int shared_bytes = 0;
  int blocks_per_sm = 1;
};

std::string why_not(const Problem& problem, const Product& product, const Gpu& gpu) {
  const Strided& a = problem.inputs[0];
  const Strided& b = problem.inputs[1];
  if (gpu.sm < 80) return "needs sm_80";
  if (!product.declined.empty()) return product.declined;
  if (a.type != DataType::kFloat16 ||
      (b.type != DataType::kFloat16 && (b.type != DataType::kInt8 || !b.constant))) {
    return "needs fp16";
  }
  if (run_length(a, product.depth_axis) < kChunk ||
      (!b.constant && run_length(b, b.rank() - 2) < kChunk &&
       run_length(b, b.rank() - 1) < kChunk)) {
    return "needs contiguous rows that are aligned to 16 bytes";
  }
  if (product.parts[product.column_axis] != 1 &&
      (product.channels.divisor() % kChunk != 0 || product.result_run(2) < 2)) {
    return "needs groups of a multiple of 8 inputs and 2 outputs";
  }
  return {};
}

Operands operands_of(const Problem& problem, const Product& product) {
  const Strided& b = problem.inputs[1];
  const bool bytes = b.type == DataType::kInt8;
  const ProductFormat format = {kChunk, bytes ? 2 * kChunk : kChunk, bytes};
  return {format, !b.constant && run_length(b, b.rank() - 2) < kChunk, size_of(b.type),
          product.longest_depth(format.channel_step).highest()};
}

std::optional<Fitted> fit(const Tiling& tiling, const Operands& operands, const Gpu& gpu) {
  Fitted fitted = {tiling};
  const int64_t steps = std::max<int64_t>(ceil_div(operands.longest_depth, tiling.depth), 1);
  const int64_t stage = tiling.depth * (2 * tiling.rows + operands.b_bytes * tiling.columns);
  const int64_t stages = std::min<int64_t>({tiling.stages, steps, gpu.shared_per_block / stage});
  fitted.stages = static_cast<int>(stages);
  fitted.fits_ring = stages == steps;
  if (stages < 2 && !fitted.fits_ring) return std::nullopt;

  const int64_t partial_sums = int64_t{4} * (tiling.slices - 1) * tiling.rows * tiling.columns;
  fitted.shared_bytes = static_cast<int>(std::max(stages * stage, partial_sums));
  // Beside its sums a thread holds two sets of fragments, its rows' addresses and some operands.
  const int registers = tiling.sums() >= 128 ? 255 : tiling.sums() >= 64 ? 168 : 128;
  fitted.blocks_per_sm = static_cast<int>(
      std::clamp<int64_t>(gpu.shared_per_multiprocessor / (fitted.shared_bytes + kKiB), 1,
                          std::max(65536 / (registers * tiling.threads()), 1)));
  return fitted;
}

// Leaves out what could only lose, so that tuning has less to compile.
bool is_plausible(const Tiling& tiling, const Product& product, const Operands& operands,
                  const Gpu& gpu) {
  const double tiles = product.usual_tiles(tiling.rows, tiling.columns);
  const int64_t columns = product.columns.at_usual();
  if (tiling.columns > 32 && tiling.columns >= 2 * columns) return false;
  if (tiling.slices > 1) {
    return operands.longest_depth > tiling.depth / 2 && tiles <= 6 * gpu.multiprocessors;
  }
  if (tiling.columns == 16) return columns <= 16 || columns % 32 == 16;
  return tiling.sums() < 64 || 4 * tiles >= gpu.multiprocessors;
}

// Counted on the busiest multiprocessor, with results in sixty-fours. Another GPU's counts are
// scaled by how much slower it is than an H100.
Cost cost_of(const Problem& problem, const Product& product, const Operands& operands,
             const Fitted& t, const Target& target) {
  const Gpu& gpu = target.gpu;
  const double lanes = gpu.sm == 80 ? 128 : 256;
  const double slower = 1.98e9 * lanes * gpu.multiprocessors / target.fp32_flops;
  // Hopper reaches its peak only through wgmma, and 0.6 of it this way.
  const double slower_tensor =
      4.5e12 * gpu.multiprocessors / (target.fp16_flops * (gpu.sm == 90 ? 0.6 : 1));

  const double tiles = std::max(product.usual_tiles(t.rows, t.columns), 1.0);
  const double here = std::ceil(tiles / gpu.multiprocessors);
  const double busy = tiles / here / gpu.multiprocessors;
  const double residents = std::min<double>(here, t.blocks_per_sm);
  const double waves = std::ceil(here / residents) * slower;
  const double blocks = here * slower;
  const double steps = std::ceil(product.usual_depth(operands.format.channel_step) / t.depth);
  const double multiplies = here * t.rows * t.columns * steps * t.depth / (16 * 8 * 16);
  const double kib = blocks * steps * t.depth *
                     static_cast<double>(2 * t.rows + operands.b_bytes * t.columns) / kKiB;
  const double results = t.rows * t.columns / 64.0;
  const bool is_full = 2 * (t.shared_bytes + kKiB) * residents > gpu.shared_per_multiprocessor;
  // Fitted by `python -m bench.fit`, to 690 times of 114 layers on an H100.
  return {{
      {"launch, ns", Lane::kSerial, 1, launch_seconds(target) * 1e9},
      {"first wave", Lane::kSerial, 13.6, slower},
      {"fills the multiprocessor", Lane::kSerial, 123, is_full && starts_early(gpu) ? 1.0 : 0.0},
      {"exposed waves", Lane::kSerial, 706, residents == 1 ? waves - slower : 0},
      {"exposed results", Lane::kSerial, 0.563,
       residents == 1 ? blocks * results : slower * results},
      {"slices", Lane::kSerial, 15.2, t.slices > 1 ? waves : 0},
      {"partial sums, KiB", Lane::kSerial, 13.9, blocks * (t.slices - 1) * results / 4},
      {"multiplies", Lane::kMultiply, 0.934, multiplies * slower_tensor},
      {"copies issued", Lane::kMultiply, 0.618, 2 * kib},
      {"rows set up", Lane::kMultiply, 0.352,
       product.axes.empty() ? 0 : blocks * t.rows * t.depth / 256},
      {"results", Lane::kMultiply, 5.37, blocks * results},
      {"loads, KiB", Lane::kLoad, 2.75, kib},
      {"loads, all chip, KiB", Lane::kLoad, 7.61, kib * busy},
      {"loads of half lines, KiB", Lane::kLoad, 5.97, t.depth < 64 ? kib : 0},
      {"waves", Lane::kLatency, 936, waves - slower},
      {"laps of the ring", Lane::kLatency, 452, t.fits_ring ? 0 : waves * steps / (t.stages - 1)},
      {"steps", Lane::kLatency, 23, waves * steps},
      {"fragments", Lane::kStore, 1.99,
       multiplies * slower * (8.0 / t.warp_columns + 8.0 / t.warp_rows)},
      {"staged, KiB", Lane::kStore, 1.95, kib},
      {"memory, ns", Lane::kMemory, 1, memory_seconds(target, problem.bytes()) * 1e9},
  }};
}

Kernel make_kernel(const Problem& problem, const Fitted& tiling) {
  const Product product = product_of(problem).value();
  const Operands operands = operands_of(problem, product);
  const int run =
      operands.columns_inside ? 2 : product.result_run(std::min(tiling.warp_columns / 4, 8));
  const bool is_small = tiling.sums() <= 16;
  KernelSource source("product_mma.cu", problem);
  declare_product(problem, operands.format, source);
  source.constant("kTileRows", tiling.rows);
  source.constant("kTileColumns", tiling.columns);
  source.constant("kTileDepth", tiling.depth);
  source.constant("kWarpRows", tiling.warp_rows);
  source.constant("kWarpColumns", tiling.warp_columns);
  source.constant("kSlices", tiling.slices);
  source.constant("kStages", tiling.stages);
  source.constant("kRun", run);
  source.constant("kBatch", tiling.warp_columns <= 32 ? std::min(tiling.warp_rows / 8, 4) : 2);
  source.flag("kEarlyOperands", is_small);
  source.flag("kFitsRing", tiling.fits_ring);
  source.flag("kColumnsInside", operands.columns_inside);
  source.flag("kPackedB", problem.inputs[1].constant != nullptr);
  return source.finish({.grid = {product.tiles(tiling.rows, tiling.columns), 1, 1},
                        .threads = tiling.threads(),
                        .shared_bytes = tiling.shared_bytes,
                        .blocks_per_sm = tiling.blocks_per_sm});
}

}  // namespace

void offer_mma_product(const Problem& problem, const Target& target, Offers& offers) {
  const std::optional<Product> product = product_of(problem);
  if (!product) return;
  const std::string family = fmt::format("mma.{}", product->operation);
  if (std::string reason = why_not(problem, *product, target.gpu); !reason.empty()) {
    return decline(offers, family, std::move(reason));
  }
  const Operands operands = operands_of(problem, *product);
  const std::vector<PackedWeight> weights = packed_weights(problem, *product, operands.format);
  for (const Tiling& tiling : kTilings) {
    if (!is_plausible(tiling, *product, operands, target.gpu)) continue;
    const std::optional<Fitted> fitted = fit(tiling, operands, target.gpu);
    if (!fitted) continue;
    const Cost cost = cost_of(problem, *product, operands, *fitted, target);
    offers.push_back({{.name = fmt::format("{}/{}x{}x{}-{}warps", family, tiling.rows,
                                           tiling.columns, tiling.depth, tiling.threads() / 32),
                       .seconds = cost.seconds(),
                       .weights = weights,
                       .may_overwrite = operand_views(problem)},
                      [chosen = *fitted](const Problem& same) { return make_kernel(same, chosen); },
                      cost});
  }
}

}  // namespace tare::cuda
