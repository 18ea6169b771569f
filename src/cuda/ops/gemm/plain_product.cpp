// Convolutions and matrix products without tensor cores: tiled through shared memory, or for few
// rows streamed by warps. See product_plain.cu and product_thin.cu.
#include <algorithm>
#include <cmath>

#include "cuda/ops/families.h"
#include "cuda/ops/gemm/product.h"
#include "cuda/ops/sweep.h"

namespace tare::cuda {
namespace {

constexpr int kTileDepth = 16;
constexpr int kThinColumns = 2;  // of a warp
constexpr int kThinWarps = 4;
constexpr int kMostThinRows = 8;

struct PlainTiling {
  int rows;
  int columns;
  int own_rows;  // of a thread
  int own_columns;
  double efficiency;  // the share of the peak that a full multiprocessor reaches

  int threads() const { return rows / own_rows * columns / own_columns; }
};

constexpr PlainTiling kPlainTilings[] = {
    {128, 128, 8, 8, 0.60}, {128, 64, 8, 8, 0.56}, {128, 32, 8, 4, 0.44},
    {64, 64, 8, 4, 0.46},   {128, 16, 4, 4, 0.28}, {32, 32, 4, 4, 0.30},
};

bool has_contiguous_depth(const Strided& b) {
  return b.constant || b.strides[b.rank() - 2] == 1 || b.shape[b.rank() - 1] == 1;
}

// The most channels, up to `most`, that one aligned load can take of both operands.
ProductFormat format_of(const Problem& problem, const Product& product, int most) {
  const Strided& b = problem.inputs[1];
  most = std::min(most, run_length(problem.inputs[0], product.depth_axis));
  if (!b.constant) most = std::min(most, run_length(b, b.rank() - 2));
  const int chunk = whole_run(product.channels, most);
  return {.chunk = chunk, .channel_step = chunk};
}

// Consumer Pascal cards run fp16 at a sixty-fourth of the rate.
bool can_pair_halves(const Problem& problem, const Gpu& gpu) {
  return gpu.sm >= 53 && gpu.sm != 61 && problem.inputs[0].type == DataType::kFloat16 &&
         problem.inputs[1].type == DataType::kFloat16 &&
         problem.outputs[0].type == DataType::kFloat16;
}

Kernel tiled_kernel(const Problem& problem, const PlainTiling& tiling, bool halves) {
  const Product product = product_of(problem).value();
  const ProductFormat format = format_of(problem, product, 4);
  KernelSource source("product_plain.cu", problem);
  declare_product(problem, format, source);
  source.declare(halves ? "using Staged = f16;" : "using Staged = float;");
  source.constant("kTileRows", tiling.rows);
  source.constant("kTileColumns", tiling.columns);
  source.constant("kTileDepth", kTileDepth);
  source.constant("kRows", tiling.own_rows);
  source.constant("kColumns", tiling.own_columns);
  source.constant("kRun", product.result_run(4));
  source.flag("kADepthInside", memory_order(problem.inputs[0]).back() == product.depth_axis);
  source.flag("kBDepthInside", has_contiguous_depth(problem.inputs[1]));
  return source.finish(
      {.grid = {product.tiles(tiling.rows, tiling.columns), 1, 1}, .threads = tiling.threads()});
}

double tiled_seconds(const Problem& problem, const Product& product, const Target& target,
                     const PlainTiling& tiling, int chunk, bool halves) {
  constexpr double kStepSeconds = 0.45e-6;  // a block alone waits for each stage's loads
  const double tiles = product.usual_tiles(tiling.rows, tiling.columns);
  const double steps = std::ceil(product.usual_depth(1) / kTileDepth) + 2;
  const double rate =
      target.fp32_flops / target.gpu.multiprocessors * tiling.efficiency * (chunk > 1 ? 1 : 0.7) *
      (halves ? 1.4 : 1) *
      std::min(1.0, std::ceil(tiles / target.gpu.multiprocessors) * tiling.threads() / 512 + 0.5);
  const double step_seconds = std::ceil(tiles / target.gpu.multiprocessors) * 2 * tiling.rows *
                              tiling.columns * kTileDepth / rate;
  return launch_seconds(target) + std::max(steps * std::max(step_seconds, kStepSeconds),
                                           memory_seconds(target, problem.bytes()));
}

void offer_tiled(const Problem& problem, const Product& product, const Target& target,
                 Offers& offers) {
  const ProductFormat format = format_of(problem, product, 4);
  const std::vector<PackedWeight> weights = packed_weights(problem, product, format);
  for (const bool halves : {false, true}) {
    if (halves && !can_pair_halves(problem, target.gpu)) continue;
    for (const PlainTiling& tiling : kPlainTilings) {
      if (tiling.columns > 32 && tiling.columns >= 2 * product.columns.at_max()) continue;
      offers.push_back(
          {{.name = fmt::format("plain.{}/{}x{}{}", product.operation, tiling.rows, tiling.columns,
                                halves ? "-half2" : ""),
            .seconds = tiled_seconds(problem, product, target, tiling, format.chunk, halves),
            .weights = weights,
            .may_overwrite = operand_views(problem)},
           [tiling, halves](const Problem& chosen) {
             return tiled_kernel(chosen, tiling, halves);
           }});
    }
  }
}

void offer_thin(const Problem& problem, const Product& product, const Target& target,
                Offers& offers) {
  const Strided& b = problem.inputs[1];
  const int rows = static_cast<int>(
      std::clamp<int64_t>(element_count(product.rows).at_usual(), 1, kMostThinRows));
  const ProductFormat format =
      format_of(problem, product, static_cast<int>(std::min<int64_t>(16 / size_of(b.type), 8)));
  const double blocks = product.usual_tiles(rows, kThinWarps * kThinColumns);
  const double turns = std::ceil(product.usual_depth(1) / format.chunk / kWarpThreads);
  const double instructions = rows * (40 + 10 * kThinColumns) +
                              turns * (30 + rows * (8 + format.chunk * (1 + kThinColumns))) *
                                  (has_contiguous_depth(b) ? 1 : 3);
  const auto threads = static_cast<int64_t>(blocks) * kThinWarps * kWarpThreads;
  offers.push_back(
      {{.name = fmt::format("plain.{}/thin", product.operation),
        .seconds = sweep_seconds(problem, target, threads, instructions),
        .weights = packed_weights(problem, product, format),
        .may_overwrite = operand_views(problem)},
       [rows, format](const Problem& chosen) {
         KernelSource source("product_thin.cu", chosen);
         declare_product(chosen, format, source);
         source.constant("kRows", rows);
         source.constant("kColumns", kThinColumns);
         return source.finish(
             {.grid = {product_of(chosen).value().tiles(rows, kThinWarps * kThinColumns), 1, 1},
              .threads = kThinWarps * kWarpThreads});
       }});
}

}  // namespace

void offer_plain_product(const Problem& problem, const Target& target, Offers& offers) {
  const std::optional<Product> product = product_of(problem);
  if (!product) return;
  if (!product->declined.empty()) {
    return decline(offers, fmt::format("plain.{}/tiled", product->operation), product->declined);
  }
  offer_tiled(problem, *product, target, offers);
  offer_thin(problem, *product, target, offers);
}

}  // namespace tare::cuda
