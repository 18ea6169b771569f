// Convolutions and matrix products without tensor cores: tiled through shared memory, or for few
// rows streamed by warps. See product_plain.cu and product_thin.cu.
#include <algorithm>
#include <cmath>

#include "cuda/ops/gemm/atoms.h"
#include "cuda/ops/gemm/product_source.h"
#include "cuda/ops/sweep.h"

namespace tare::cuda {
namespace {

constexpr int kTileDepth = 16;
constexpr int kResidentThreads = 512;  // of a multiprocessor, which leaves each 128 registers
constexpr int kThinColumns = 2;        // of a warp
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

// What one instruction multiplies.
enum class Lanes : uint8_t { kOne = 1, kHalves = 2, kBytes = 4 };

// Whether the threads of a large block need more than 128 registers. Single elements take more on
// their way in, and so do whole words of bytes, and sums in two precisions.
bool is_crowded(const PlainTiling& tiling, int chunk, Lanes lanes) {
  return tiling.threads() >= 256 && (chunk < 4 || lanes != Lanes::kOne);
}

bool has_contiguous_depth(const Strided& b, const Product& product) {
  return b.constant || b.strides[product.b_depth_axis] == 1 || b.shape[product.b_column_axis] == 1;
}

// The most channels, up to `most`, that one aligned load can take of both operands.
ProductFormat format_of(const Problem& problem, const Product& product, int most) {
  const Strided& b = problem.inputs[1];
  int chunk = channel_run(problem.inputs[0], product.column_axis, product, most);
  if (!b.constant) chunk = channel_run(b, product.b_depth_axis, product, chunk);
  return {.chunk = chunk, .channel_step = chunk};
}

// Consumer Pascal cards run fp16 at a sixty-fourth of the rate.
bool can_pair_halves(const Problem& problem, const Gpu& gpu) {
  return gpu.sm >= 53 && gpu.sm != 61 && problem.arithmetic == Arithmetic::of(DataType::kFloat16) &&
         problem.inputs[0].type == DataType::kFloat16 &&
         problem.inputs[1].type == DataType::kFloat16 &&
         problem.outputs[0].type == DataType::kFloat16;
}

// dp4a, if the operands lie in whole words.
std::optional<Multiplier> byte_multiplier(const Problem& problem, const Product& product,
                                          const Gpu& gpu) {
  if (format_of(problem, product, 4).chunk < 4) return std::nullopt;
  return multiplier_for(Atom::Scope::kThread, problem.arithmetic, product.whole_depth(), gpu);
}

void declare_sums(const Problem& problem, const std::optional<Multiplier>& bytes,
                  KernelSource& source) {
  if (bytes) {
    bytes->declare(source);
    source.declare("#define DOTS_BYTES");
  } else {
    source.declare(is_float(problem.inputs[0].type) ? "using Sum = float;" : "using Sum = int;");
  }
}

Kernel tiled_kernel(const Problem& problem, const PlainTiling& tiling, const ProductFormat& format,
                    Lanes lanes, const std::optional<Multiplier>& bytes, const Gpu& gpu) {
  const Product product = product_of(problem).value();
  // Several blocks hide each other's loads. Shallower stages make room for them on a small GPU.
  const int64_t depth_bytes =
      (lanes == Lanes::kHalves ? 4 : 8) * (tiling.rows + tiling.columns + 8);
  const int wanted = kResidentThreads / tiling.threads();
  const int depth = wanted * depth_bytes * kTileDepth > gpu.shared_per_multiprocessor
                        ? kTileDepth / 2
                        : kTileDepth;
  const int64_t resident =
      std::min<int64_t>(wanted, gpu.shared_per_multiprocessor / (depth_bytes * depth));
  const bool is_light = tiling.threads() >= 256 && !is_crowded(tiling, format.chunk, lanes);
  KernelSource source("product_plain.cu", problem);
  declare_sums(problem, bytes, source);
  declare_product(problem, product, format, source);
  source.declare(fmt::format("using Staged = {};", lanes == Lanes::kHalves  ? "f16"
                                                   : lanes == Lanes::kBytes ? "u32"
                                                                            : "Sum"));
  source.constant("kTileRows", tiling.rows);
  source.constant("kTileColumns", tiling.columns);
  source.constant("kTileDepth", depth);
  source.constant("kRows", tiling.own_rows);
  source.constant("kColumns", tiling.own_columns);
  source.constant("kRun", product.result_run(4));
  source.flag("kADepthInside", memory_order(problem.inputs[0]).back() == product.column_axis);
  source.flag("kBDepthInside", has_contiguous_depth(problem.inputs[1], product));
  return source.finish({.grid = {product.tiles(tiling.rows, tiling.columns), 1, 1},
                        .threads = tiling.threads(),
                        .blocks_per_sm = is_light ? static_cast<int>(resident) : 1});
}

double tiled_seconds(const Problem& problem, const Product& product, const Target& target,
                     const PlainTiling& tiling, int chunk, Lanes lanes) {
  constexpr double kStepSeconds = 0.45e-6;  // a block alone waits for each stage's loads
  const double tiles = product.usual_tiles(tiling.rows, tiling.columns);
  const double words = product.usual_depth(1) / (lanes == Lanes::kBytes ? 4 : 1);
  const double steps = std::ceil(words / kTileDepth) + 2;
  const double rate =
      target.fp32_flops / target.gpu.multiprocessors * tiling.efficiency * (chunk > 1 ? 1 : 0.7) *
      (is_crowded(tiling, chunk, lanes) ? 0.85 : 1) * (lanes == Lanes::kHalves ? 1.4 : 1) *
      (is_float(problem.inputs[0].type) ? 1 : 0.5) *
      std::min(1.0, std::ceil(tiles / target.gpu.multiprocessors) * tiling.threads() / 512 + 0.5);
  const double step_seconds = std::ceil(tiles / target.gpu.multiprocessors) * 2 * tiling.rows *
                              tiling.columns * kTileDepth / rate;
  return launch_seconds(target) + std::max(steps * std::max(step_seconds, kStepSeconds),
                                           memory_seconds(target, problem.bytes()));
}

void offer_tiled(const Problem& problem, const Product& product, const Target& target,
                 Offers& offers) {
  const std::optional<Multiplier> bytes = byte_multiplier(problem, product, target.gpu);
  const ProductFormat format = format_of(problem, product, bytes ? 16 : 4);
  const std::vector<PackedWeight> weights = packed_weights(problem, product, format);
  for (const Lanes lanes : {bytes ? Lanes::kBytes : Lanes::kOne, Lanes::kHalves}) {
    if (lanes == Lanes::kHalves && !can_pair_halves(problem, target.gpu)) continue;
    const char* suffix = lanes == Lanes::kHalves ? "-half2" : lanes == Lanes::kBytes ? "-dp4a" : "";
    for (const PlainTiling& tiling : kPlainTilings) {
      if (tiling.columns > 32 && tiling.columns >= 2 * product.columns.at_max()) continue;
      // A block of a Nano or TX2 has 32K registers, and their NVRTC does not tell of spills.
      if ((target.gpu.sm == 53 || target.gpu.sm == 62) && is_crowded(tiling, format.chunk, lanes))
        continue;
      offers.push_back(
          {{.name = fmt::format("plain.{}/{}x{}{}", product.operation, tiling.rows, tiling.columns,
                                suffix),
            .seconds = tiled_seconds(problem, product, target, tiling, format.chunk, lanes),
            .weights = weights,
            .may_overwrite = operand_views(problem)},
           [=, gpu = target.gpu](const Problem& chosen) {
             return tiled_kernel(chosen, tiling, format, lanes, bytes, gpu);
           }});
    }
  }
}

void offer_thin(const Problem& problem, const Product& product, const Target& target,
                Offers& offers) {
  const Strided& b = problem.inputs[1];
  const int rows = static_cast<int>(
      std::clamp<int64_t>(element_count(product.rows).at_usual(), 1, kMostThinRows));
  const std::optional<Multiplier> bytes = byte_multiplier(problem, product, target.gpu);
  const ProductFormat format = format_of(
      problem, product, bytes ? 16 : static_cast<int>(std::min<int64_t>(16 / size_of(b.type), 8)));
  const int words = format.chunk / (bytes ? 4 : 1);
  const double blocks = product.usual_tiles(rows, kThinWarps * kThinColumns);
  const double turns = std::ceil(product.usual_depth(1) / format.chunk / kWarpThreads);
  const double instructions =
      rows * (40 + 10 * kThinColumns) + turns * (30 + rows * (8 + words * (1 + kThinColumns))) *
                                            (has_contiguous_depth(b, product) ? 1 : 3);
  const auto threads = static_cast<int64_t>(blocks) * kThinWarps * kWarpThreads;
  offers.push_back({{.name = fmt::format("plain.{}/thin", product.operation),
                     .seconds = sweep_seconds(problem, target, threads, instructions),
                     .weights = packed_weights(problem, product, format),
                     .may_overwrite = operand_views(problem)},
                    [rows, format, bytes](const Problem& chosen) {
                      const Product same = product_of(chosen).value();
                      KernelSource source("product_thin.cu", chosen);
                      declare_sums(chosen, bytes, source);
                      declare_product(chosen, same, format, source);
                      source.constant("kRows", rows);
                      source.constant("kColumns", kThinColumns);
                      return source.finish(
                          {.grid = {same.tiles(rows, kThinWarps * kThinColumns), 1, 1},
                           .threads = kThinWarps * kWarpThreads});
                    }});
}

}  // namespace

void offer_plain_product(const Problem& problem, const Product& product, const Target& target,
                         Offers& offers) {
  offer_tiled(problem, product, target, offers);
  offer_thin(problem, product, target, offers);
}

}  // namespace tare::cuda
