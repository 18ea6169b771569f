// The estimated time of a tiling of wgmma_conv.cu.
#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "cuda/ops/gemm/wgmma/wgmma_tiling.h"

namespace tare::cuda {
namespace {

// Whether the epilogue has a function that takes tens of instructions.
bool is_heavy(const Formula& epilogue) {
  return std::any_of(epilogue.terms.begin(), epilogue.terms.end(), [](const Term& term) {
    return term.fn >= Fn::kSqrt && term.fn <= Fn::kAtanh;
  });
}

}  // namespace

// Counted on the busiest multiprocessor. A "tile" is 64 results.
Cost cost_of(const Problem& problem, const WgmmaLayer& layer, const Tiling& t, const Gpu& gpu) {
  const TileWork work = tile_work(layer, t);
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

  const int row_bytes = t.tile_k * layer.element_bytes;
  const bool splits = layer.multiplier.splits;
  const double steps = work.slabs * row_bytes / 32.0 * layer.multiplier.work();
  const double multiplies = here * t.tile_blocks() * steps;
  const double area = t.tile_blocks() * t.tile_n;
  const double heavy = when(is_heavy(problem.epilogue), area);
  const double scaled = when(layer.element_bytes == 1, area);
  const double varying = std::ssize(varying_operands(problem));
  const double x_kib = here * work.loads * work.x_load_bytes / kKiB;
  const double x_rows = x_kib * kKiB / row_bytes;
  const double w_kib = 1.0 * work.slabs * work.slab_bytes / kKiB;
  const double streamed = when(t.refill_w, here * w_kib - t.w_stages * w_kib / work.slabs);
  const double bytes = moved_bytes(problem, layer.product);
  const double cached = std::min(bytes, 0.5 * gpu.l2_bytes);
  // Fitted by `python -m bench.fit`, to 2,439 times of about 300 layers on Hopper.
  return {{
      {"launch", Lane::kSerial, 755, 1},
      {"fills the multiprocessor", Lane::kSerial, 139,
       when(2 * (t.shared_bytes + kKiB) * residents > gpu.shared_per_multiprocessor, 1)},
      {"shares the multiprocessor", Lane::kSerial, 5.34, when(residents > 1, 1)},
      {"split", Lane::kSerial, 38.8, when(t.split > 1, 1)},
      {"split ranks", Lane::kSerial, 0.795, when(t.split > 1, t.split)},
      {"split sums", Lane::kSerial, 10.3,
       when(t.split > 1, area * here * std::max(1.0, layer.product.outputs_per_sum() / 2))},
      {"late clusters", Lane::kSerial, 1210, when(t.split > 1 && here > residents, 1)},
      {"first stage, KiB", Lane::kSerial, 6.01, 1.0 * work.x_load_bytes / kKiB * residents},
      {"last tile", Lane::kSerial, 0.845, when(t.split == 1, area * (t.ping_pong ? 1 : residents))},
      {"exposed turns", Lane::kSerial, 9.8, when(!hidden && t.split == 1, here - 1)},
      {"exposed tiles", Lane::kSerial, 0.674, when(!hidden && t.split == 1, (here - 1) * area)},
      {"exposed heavy tiles", Lane::kSerial, 0.905, hidden ? heavy : here * heavy},
      {"exposed scaled tiles", Lane::kSerial, 0.0932, hidden ? scaled : here * scaled},
      {"direct operands", Lane::kSerial, 10, when(t.split == 1 && t.direct, here * area * varying)},
      {"direct phases", Lane::kSerial, 7.03,
       when(t.split == 1 && !t.route.staged && layer.product.phases() > 1, here * area)},
      {"direct tiles", Lane::kSerial, 2.4,
       when(t.split == 1 && !t.route.staged, here * area * layer.product.outputs_per_sum())},
      {"multiplies", Lane::kMultiply, 0.19, multiplies * t.tile_n},
      {"multiplies, all chip", Lane::kMultiply, 0.132, multiplies * t.tile_n * busy},
      {"operand reads", Lane::kMultiply, 0.0492,
       when(!splits, multiplies * std::max(0, 96 - t.tile_n))},
      {"split fragments", Lane::kMultiply, 3.95, when(splits, multiplies)},
      {"lone split fragments", Lane::kSerial, 7.92, when(splits && alone, multiplies / t.blocks)},
      {"folds", Lane::kMultiply, 0.421,
       t.fold_loads > 0 ? here * area * work.loads / t.fold_loads : 0},
      {"lone multiplies", Lane::kMultiply, 0.0958, when(alone, multiplies / t.blocks)},
      {"long filters", Lane::kMultiply, 6.96,
       when(work.slabs > 25 * work.loads, here * work.slabs * t.consumers)},
      {"slabs", Lane::kMultiply, 0.32, when(alone, here * work.slabs)},
      {"x, KiB", Lane::kLoad, 0.962, x_kib},
      {"x rows", Lane::kLoad, 0.741, x_rows},
      {"im2col rows", Lane::kLoad, 0.031, when(t.route.gather == Gather::kIm2col, x_rows)},
      {"weights, KiB", Lane::kLoad, 0.187, streamed},
      {"kept weights, KiB", Lane::kLoad, 6.96, residents * t.w_stages * w_kib / work.slabs},
      {"all chip, KiB", Lane::kLoad, 4.98, (x_kib + streamed) * busy},
      {"results, KiB", Lane::kLoad, 6.16,
       here * area * layer.result_bytes / 16 * std::max(layer.product.outputs_per_sum(), 1.0) *
           (t.route.residual >= 0 ? 2 : 1)},
      {"x laps", Lane::kLatency, 333, turns * work.loads / t.x_stages},
      {"weight laps", Lane::kLatency, 115, when(t.refill_w, turns * work.slabs / t.w_stages - 1)},
      {"chain", Lane::kLatency, 0.0964,
       turns * steps * t.blocks * (t.tile_n + 64) / (t.ping_pong ? 2 : 1)},
      {"turns", Lane::kLatency, 310, turns / (t.ping_pong ? 2 : 1)},
      {"tiles", Lane::kStore, 4.27, here * (area - scaled)},
      {"heavy tiles", Lane::kStore, 4.47, here * heavy},
      {"scaled tiles", Lane::kStore, 2.4, here * scaled},
      {"residual tiles", Lane::kStore, 1.61, when(t.route.residual >= 0, here * area)},
      {"cached, MiB", Lane::kMemory, 139, cached / kMiB},
      {"uncached, MiB", Lane::kMemory, 308, (bytes - cached) / kMiB},
  }};
}

}  // namespace tare::cuda
