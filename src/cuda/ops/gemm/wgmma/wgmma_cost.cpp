// The estimated time of a tiling of wgmma_conv.cu.
#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "cuda/ops/gemm/wgmma/wgmma_tiling.h"

namespace tare::cuda {
namespace {

// Fitted by `python -m bench.fit`, to 1,998 times of 214 layers on an H100.
constexpr Rate kRates[] = {
    {"launch", Lane::kSerial, 755},
    {"fills the multiprocessor", Lane::kSerial, 139},
    {"shares the multiprocessor", Lane::kSerial, 5.34},
    {"split", Lane::kSerial, 38.8},
    {"split ranks", Lane::kSerial, 0.795},
    {"split sums", Lane::kSerial, 10.3},
    {"late clusters", Lane::kSerial, 1210},
    {"first stage, KiB", Lane::kSerial, 6.01},
    {"last tile", Lane::kSerial, 0.845},
    {"exposed turns", Lane::kSerial, 9.8},
    {"exposed tiles", Lane::kSerial, 0.674},
    {"exposed heavy tiles", Lane::kSerial, 0.905},
    {"direct tiles", Lane::kSerial, 2.4},
    {"multiplies", Lane::kMultiply, 0.19},
    {"multiplies, all chip", Lane::kMultiply, 0.132},
    {"operand reads", Lane::kMultiply, 0.0492},
    {"lone multiplies", Lane::kMultiply, 0.0958},
    {"slabs", Lane::kMultiply, 0.32},
    {"x, KiB", Lane::kLoad, 0.962},
    {"x rows", Lane::kLoad, 0.741},
    {"im2col rows", Lane::kLoad, 0.031},
    {"weights, KiB", Lane::kLoad, 0.187},
    {"kept weights, KiB", Lane::kLoad, 6.96},
    {"all chip, KiB", Lane::kLoad, 4.98},
    {"results, KiB", Lane::kLoad, 6.16},
    {"x laps", Lane::kLatency, 333},
    {"weight laps", Lane::kLatency, 115},
    {"chain", Lane::kLatency, 0.0964},
    {"turns", Lane::kLatency, 310},
    {"tiles", Lane::kStore, 5.02},
    {"heavy tiles", Lane::kStore, 4.47},
    {"cached, MiB", Lane::kMemory, 223},
    {"uncached, MiB", Lane::kMemory, 391},
};

// Whether the epilogue has a function that takes tens of instructions.
bool is_heavy(const Formula& epilogue) {
  return std::any_of(epilogue.terms.begin(), epilogue.terms.end(), [](const Term& term) {
    return term.fn >= Fn::kSqrt && term.fn <= Fn::kAtanh;
  });
}

}  // namespace

// Counted on the busiest multiprocessor. A "tile" is 64 results.
Cost cost_of(const Problem& problem, const ImplicitGemm& gemm, const Tiling& t, const Gpu& gpu) {
  const auto when = [](bool condition, double value) { return condition ? value : 0.0; };
  const TileWork work = tile_work(gemm, t);
  const double all_tiles = t.tiles.at_usual() * t.split;
  const double blocks = std::max<int64_t>(1, t.workers.at_usual() * t.split);
  // A cluster lies within one group of multiprocessors, and most groups have 18.
  const int usable = t.split >= 4 ? gpu.multiprocessors * 10 / 11 : gpu.multiprocessors;
  const double here = std::ceil(all_tiles / usable);
  const double turns = std::ceil(all_tiles / blocks);  // of one thread block
  const double busy = all_tiles / std::max(1.0, here) / gpu.multiprocessors;
  const double residents = std::min<double>(std::ceil(blocks / usable), t.per_sm);
  const bool hidden = t.ping_pong || residents > 1;
  const bool alone = residents == 1 && (t.consumers == 1 || t.ping_pong);

  const double steps = work.slabs * t.tile_k / 16.0;
  const double multiplies = here * t.tile_blocks() * steps;
  const double area = t.tile_blocks() * t.tile_n;
  const double heavy = when(is_heavy(problem.epilogue), area);
  const double x_kib = here * work.loads * work.x_load_bytes / kKiB;
  const double x_rows = x_kib * kKiB / (2 * t.tile_k);
  const double w_kib = 1.0 * work.slabs * work.slab_bytes / kKiB;
  const double streamed = when(t.refill_w, here * w_kib - t.w_stages * w_kib / work.slabs);
  const double cached = std::min(problem.bytes(), 0.5 * gpu.l2_bytes);
  return {kRates,
          {1,
           when(2 * (t.shared_bytes + kKiB) * residents > gpu.shared_per_multiprocessor, 1),
           when(residents > 1, 1),
           when(t.split > 1, 1),
           when(t.split > 1, t.split),
           when(t.split > 1, area * here * std::max(1.0, gemm.outputs_per_sum() / 2)),
           when(t.split > 1 && here > residents, 1),
           1.0 * work.x_load_bytes / kKiB * residents,
           when(t.split == 1, area * (t.ping_pong ? 1 : residents)),
           when(!hidden && t.split == 1, here - 1),
           when(!hidden && t.split == 1, (here - 1) * area),
           hidden ? heavy : here * heavy,
           when(t.split == 1 && !t.route.staged, here * area * gemm.outputs_per_sum()),
           multiplies * t.tile_n,
           multiplies * t.tile_n * busy,
           multiplies * std::max(0, 96 - t.tile_n),
           when(alone, multiplies / t.blocks),
           when(alone, here * work.slabs),
           x_kib,
           x_rows,
           when(t.route.gather == Gather::kIm2col, x_rows),
           streamed,
           residents * t.w_stages * w_kib / work.slabs,
           (x_kib + streamed) * busy,
           here * area / 8 * (t.route.residual >= 0 ? 2 : 1),
           turns * work.loads / t.x_stages,
           when(t.refill_w, turns * work.slabs / t.w_stages - 1),
           turns * steps * t.blocks * (t.tile_n + 64) / (t.ping_pong ? 2 : 1),
           turns / (t.ping_pong ? 2 : 1),
           here * area,
           here * heavy,
           cached / kMiB,
           (problem.bytes() - cached) / kMiB}};
}

}  // namespace tare::cuda
