#include "cuda/ops/gemm/mma/mma_tiling.h"

#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "cuda/ops/families.h"

namespace tare::cuda {
namespace {

constexpr MmaTiling kTilings[] = {
    // Large: the most multiplies for each byte of shared memory that is read.
    {256, 128, 128, 64, 64, 1, 3},
    {128, 256, 128, 64, 64, 1, 3},
    {128, 128, 128, 64, 64, 1, 3},
    {128, 128, 64, 64, 64, 1, 4},
    {128, 128, 128, 64, 32, 1, 3},
    {256, 64, 64, 64, 64, 1, 4},
    // Medium, and narrow: several blocks share a multiprocessor and hide each other's epilogues.
    {128, 64, 128, 64, 32, 1, 3},
    {128, 64, 64, 32, 32, 1, 3},
    {64, 128, 128, 32, 64, 1, 3},
    {64, 64, 128, 32, 32, 1, 4},
    {256, 32, 64, 64, 32, 1, 3},
    {128, 32, 64, 32, 32, 1, 3},
    {128, 16, 64, 32, 16, 1, 3},
    // Small: warps share the depth, so that a single image still fills the GPU.
    {128, 64, 256, 64, 32, 2, 3},
    {64, 64, 256, 32, 32, 2, 3},
    {64, 32, 128, 16, 32, 1, 4},
    {64, 32, 256, 32, 32, 4, 4},
    {32, 32, 256, 16, 32, 4, 4},
    {32, 16, 512, 32, 16, 8, 4},
    {16, 32, 512, 16, 32, 8, 4},
    {16, 16, 512, 16, 16, 8, 4},
};

// For operands that pass through registers: more threads to hold them, and two stages.
constexpr MmaTiling kHeldTilings[] = {
    {256, 128, 64, 64, 64, 1, 2}, {128, 128, 64, 64, 32, 1, 2}, {128, 64, 128, 32, 32, 1, 2},
    {128, 64, 64, 32, 32, 1, 2},  {64, 64, 128, 32, 32, 1, 2},  {128, 32, 64, 32, 32, 1, 2},
    {128, 16, 64, 32, 16, 1, 2},  {64, 32, 128, 16, 32, 1, 2},  {64, 32, 256, 32, 32, 4, 2},
    {32, 32, 256, 16, 32, 4, 2},  {16, 32, 512, 16, 32, 8, 2},  {16, 16, 512, 16, 16, 8, 2},
};

// Beside its sums a thread holds two sets of fragments, its rows' addresses and some operands.
int64_t registers_of(const MmaTiling& t, const MmaOperands& operands) {
  const int usual = t.sums() >= 128 ? 255 : t.sums() >= 64 ? 168 : 128;
  if (!operands.is_held() && !operands.multiplier.splits) return usual;
  const auto pieces = [&](int lines) { return ceil_div(lines * t.depth_bytes / 16, t.threads()); };
  const int fragments = (t.warp_rows + t.warp_columns) / (operands.multiplier.splits ? 1 : 2);
  const int64_t needed = t.sums() + fragments + (t.sums() >= 128 ? 32 : 56) +
                         pieces(t.rows) * (2 + operands.a.registers(operands.piece)) +
                         pieces(t.columns) * operands.b.registers(operands.piece);
  return std::max<int64_t>(usual, needed);
}

// False if it cannot run.
bool fit(const MmaOperands& operands, const Gpu& gpu, MmaTiling& t) {
  t.depth = t.depth_bytes / 16 * operands.piece;
  t.stage_bytes = t.depth_bytes * (t.rows + t.columns / (operands.has_byte_weights() ? 2 : 1));
  const int64_t steps = std::max<int64_t>(ceil_div(operands.longest_depth, t.depth), 1);
  t.stages =
      static_cast<int>(std::min<int64_t>({t.stages, steps, gpu.shared_per_block / t.stage_bytes}));
  t.fits_ring = t.stages == steps;
  const int partial_sums = 4 * (t.slices - 1) * t.rows * t.columns;
  t.shared_bytes = std::max(t.stages * t.stage_bytes, partial_sums);
  const int64_t registers = registers_of(t, operands);
  if ((t.stages < 2 && !t.fits_ring) || registers > 255) return false;
  t.blocks_per_sm = static_cast<int>(
      std::clamp<int64_t>(gpu.shared_per_multiprocessor / (t.shared_bytes + kKiB), 1,
                          std::max<int64_t>(65536 / (registers * t.threads()), 1)));
  return true;
}

// Leaves out what could only lose, so that tuning has less to compile.
bool is_plausible(const MmaTiling& t, const Product& product, const MmaOperands& operands,
                  const Gpu& gpu) {
  const double tiles = product.usual_tiles(t.rows, t.columns);
  const int64_t columns = product.columns.at_usual();
  if (t.columns > 32 && t.columns >= 2 * columns) return false;
  if (t.slices > 1) return operands.longest_depth > t.depth / 2 && tiles <= 6 * gpu.multiprocessors;
  if (t.columns == 16) return columns <= 16 || columns % 32 == 16;
  return t.sums() < 64 || 4 * tiles >= gpu.multiprocessors;
}

}  // namespace

std::vector<MmaTiling> mma_tilings(const Product& product, const MmaOperands& operands,
                                   const Gpu& gpu) {
  using Table = std::span<const MmaTiling>;
  std::vector<MmaTiling> all;
  for (MmaTiling tiling : operands.is_held() ? Table(kHeldTilings) : Table(kTilings)) {
    if (fit(operands, gpu, tiling) && is_plausible(tiling, product, operands, gpu)) {
      all.push_back(tiling);
    }
  }
  return all;
}

// Counted on the busiest multiprocessor, with results in sixty-fours. Another GPU's counts are
// scaled by how much slower it is than an H100.
Cost cost_of(const Problem& problem, const Product& product, const MmaOperands& operands,
             const MmaTiling& t, const Target& target) {
  const Gpu& gpu = target.gpu;
  const double lanes = gpu.sm <= 80 ? 128 : 256;  // fp32 operations in a clock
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
  const double fragments = here * t.rows * t.columns * steps * t.depth_bytes / (16 * 8 * 32);
  const double multiplies = fragments * operands.multiplier.work();
  const double kib = blocks * steps * t.stage_bytes / kKiB;
  const double held_loads =
      blocks * steps * t.depth_bytes / (16 * 32) *
      (t.rows * operands.a.loads(operands.piece) + t.columns * operands.b.loads(operands.piece));
  const bool has_residual = t.sums() > 16 && !varying_operands(problem).empty();
  const bool converts = operands.multiplier.splits || operands.multiplier.rounds();
  const double results = t.rows * t.columns / 64.0;
  const bool is_full = 2 * (t.shared_bytes + kKiB) * residents > gpu.shared_per_multiprocessor;
  // Fitted by `python -m bench.fit`, to 952 times of about 200 layers on Hopper.
  return {{
      {"launch, ns", Lane::kSerial, 1, launch_seconds(target) * 1e9},
      {"first wave", Lane::kSerial, 13.6, slower},
      {"fills the multiprocessor", Lane::kSerial, 123, is_full && starts_early(gpu) ? 1.0 : 0.0},
      {"exposed waves", Lane::kSerial, 706, residents == 1 ? waves - slower : 0},
      {"exposed results", Lane::kSerial, 0.563,
       residents == 1 ? blocks * results : slower * results},
      {"operand batches", Lane::kSerial, 127,
       when(has_residual, waves * t.warp_rows / 8 / t.batch())},
      {"scaled results", Lane::kSerial, 0.421, when(operands.piece == 16, blocks * results)},
      {"results in turn, KiB", Lane::kSerial, 0.71,
       blocks * results * size_of(problem.outputs[0].type) / 16},
      {"slices", Lane::kSerial, 15.2, t.slices > 1 ? waves : 0},
      {"partial sums, KiB", Lane::kSerial, 13.9, blocks * (t.slices - 1) * results / 4},
      {"multiplies", Lane::kMultiply, 0.934, multiplies * slower_tensor},
      {"copies issued", Lane::kMultiply, 0.618, 2 * kib},
      {"held loads", Lane::kMultiply, 2.71, held_loads},
      {"converted fragments", Lane::kMultiply, 1.09,
       when(converts, fragments * slower * 8 / t.warp_columns)},
      {"split sums", Lane::kMultiply, 1.02, when(operands.multiplier.splits, fragments * slower)},
      {"rows set up", Lane::kMultiply, 0.352,
       product.filter.empty() ? 0 : blocks * t.rows * t.depth_bytes / 512},
      {"results", Lane::kMultiply, 5.37, blocks * results},
      {"loads, KiB", Lane::kLoad, 2.75, kib},
      {"loads, all chip, KiB", Lane::kLoad, 7.61, kib * busy},
      {"loads of half lines, KiB", Lane::kLoad, 5.97, t.depth_bytes < 128 ? kib : 0},
      {"waves", Lane::kLatency, 936, waves - slower},
      {"laps of the ring", Lane::kLatency, 452, t.fits_ring ? 0 : waves * steps / (t.stages - 1)},
      {"steps", Lane::kLatency, 23, waves * steps},
      {"fragments", Lane::kStore, 1.99,
       fragments * slower * (8.0 / t.warp_columns + 8.0 / t.warp_rows)},
      {"staged, KiB", Lane::kStore, 1.95, kib},
      {"memory, ns", Lane::kMemory, 1, memory_seconds(target, moved_bytes(problem, product)) * 1e9},
  }};
}

}  // namespace tare::cuda
