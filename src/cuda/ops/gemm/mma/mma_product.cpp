// Convolutions and matrix products by mma.sync. See product_mma.cu.
#include <algorithm>

#include "cuda/ops/gemm/merged_groups.h"
#include "cuda/ops/gemm/mma/mma_tiling.h"
#include "cuda/ops/sweep.h"

namespace tare::cuda {
namespace {

using Weights = ProductFormat::Weights;

// Whether cp.async can bring a tensor's depth as it lies.
bool is_copyable(const Strided& tensor, int axis, DataType staged, const Product& product,
                 int piece) {
  return tensor.type == staged && run_length(tensor, axis) >= piece &&
         (product.groups == 1 || product.channels.divisor() % piece == 0);
}

// Constant weights are packed to suit, but in their own type.
void plan_weights(const Strided& b, const Product& product, bool has_async, MmaOperands& operands) {
  const Multiplier& multiplier = operands.multiplier;
  ProductFormat& format = operands.format;
  const bool is_whole = format.chunk == operands.piece;
  const bool is_native = b.type == multiplier.b();
  if (has_async && is_whole && b.type == DataType::kInt8 && multiplier.b() == DataType::kFloat16) {
    format.weights = Weights::kInterleaved;
    format.channel_step = 16;
    return;
  }
  if (is_native && multiplier.rounds()) format.weights = Weights::kRounded;
  if (is_native && multiplier.splits && is_whole) {
    format.weights = Weights::kSplit;
    format.channel_step = 8;
  }
  // A piece may span taps where they follow each other in the filter.
  if (has_async && is_native && (is_whole || product.phases() == 1)) {
    format.column_step = operands.piece;
    return;
  }
  operands.b = {.held_run = static_cast<int>(std::min<int64_t>(format.chunk, 16 / size_of(b.type))),
                .element_bytes = size_of(b.type)};
}

MmaOperands operands_of(const Problem& problem, const Product& product,
                        const Multiplier& multiplier, const Gpu& gpu) {
  const Strided& a = problem.inputs[0];
  const Strided& b = problem.inputs[1];
  const bool has_async = gpu.sm >= 80;
  const auto piece = static_cast<int>(16 / size_of(multiplier.a()));
  MmaOperands operands = {multiplier, piece, {.chunk = piece, .channel_step = piece}};
  const auto held = [&](const Strided& tensor, int axis) {
    return MmaOperands::LoadPath{channel_run(tensor, axis, product, operands.format.chunk),
                                 size_of(tensor.type),
                                 tensor.strides[axis] != 1 || product.channels == 1};
  };
  if (!has_async || !is_copyable(a, product.column_axis, multiplier.a(), product, piece)) {
    // The taps of few channels lie one after another, with no padding between them.
    if (!product.filter.empty() && product.channels.at_max() < 2 * piece) {
      operands.format.chunk = operands.format.channel_step = whole_run(product.channels, piece);
    }
    operands.a = held(a, product.column_axis);
  }
  if (b.constant) {
    plan_weights(b, product, has_async, operands);
  } else if (!has_async || operands.format.chunk != piece ||
             !is_copyable(b, product.b_depth_axis, multiplier.b(), product, piece)) {
    operands.columns_inside = has_async && piece == 8 && product.filter.empty() &&
                              is_copyable(b, product.b_column_axis, multiplier.b(), product, piece);
    if (!operands.columns_inside) operands.b = held(b, product.b_depth_axis);
  }
  operands.longest_depth = product.longest_depth(operands.format.channel_step).highest();
  return operands;
}

Kernel mma_kernel(const Problem& problem, const MmaOperands& operands, const MmaTiling& tiling,
                  double seconds, const Gpu& gpu) {
  const Product product = product_of(problem).value();
  const int run =
      operands.columns_inside ? 2 : product.result_run(std::min(tiling.warp_columns / 4, 8));
  KernelSource source("product_mma.cu", problem);
  operands.multiplier.declare(source);
  declare_product(problem, product, operands.format, source);
  if (mixes_groups(problem)) {
    declare_own_groups(problem, packed_weights(problem, product, operands.format)[0].bytes, source);
  }
  source.constant("kTileRows", tiling.rows);
  source.constant("kTileColumns", tiling.columns);
  source.constant("kTileDepth", tiling.depth);
  source.constant("kWarpRows", tiling.warp_rows);
  source.constant("kWarpColumns", tiling.warp_columns);
  source.constant("kSlices", tiling.slices);
  source.constant("kStages", tiling.stages);
  source.constant("kRun", run);
  source.constant("kBatch", tiling.batch());
  std::string varying = "#define EACH_VARYING_OPERAND(F)";
  for (const int i : varying_operands(problem)) varying += fmt::format(" F(operand{})", i);
  source.declare(varying);
  source.constant("kHeldRunA", operands.a.held_run);
  source.constant("kHeldRunB", operands.b.held_run);
  source.flag("kAAlongLines", operands.a.along_lines);
  source.flag("kBAlongLines", operands.b.along_lines);
  source.flag("kEarlyOperands", tiling.sums() <= 16 && !operands.is_held());
  source.flag("kFitsRing", tiling.fits_ring);
  source.flag("kColumnsInside", operands.columns_inside);
  source.flag("kByteWeights", operands.has_byte_weights());
  source.flag("kPreparedB", operands.format.weights != Weights::kAsTheyAre);
  return source.finish(spread_evenly({.grid = {product.tiles(tiling.rows, tiling.columns), 1, 1},
                                      .threads = tiling.threads(),
                                      .shared_bytes = tiling.shared_bytes,
                                      .blocks_per_sm = tiling.blocks_per_sm},
                                     seconds, gpu));
}

}  // namespace

void offer_mma_product(const Problem& problem, const Product& product, const Target& target,
                       Offers& offers) {
  const std::string family = fmt::format("mma.{}", product.operation);
  const std::optional<Multiplier> multiplier =
      multiplier_for(Atom::Scope::kWarp, problem.arithmetic, product.whole_depth(), target.gpu);
  if (!multiplier)
    return decline(offers, family, why_no_atom(problem.arithmetic, product.whole_depth()));
  if (product.result_run(2) < 2)
    return decline(offers, family, "its groups have an odd number of outputs");
  const MmaOperands operands = operands_of(problem, product, *multiplier, target.gpu);
  const std::vector<PackedWeight> weights = packed_weights(problem, product, operands.format);
  for (const MmaTiling& tiling : mma_tilings(product, operands, target.gpu)) {
    const Cost cost = cost_of(problem, product, operands, tiling, target);
    const double seconds = cost.seconds();
    offers.push_back(
        {{.name = fmt::format("{}/{}{}x{}x{}-{}warps", family, multiplier->label(), tiling.rows,
                              tiling.columns, tiling.depth, tiling.threads() / 32),
          .seconds = seconds,
          .weights = weights,
          .may_overwrite = operand_views(problem)},
         [operands, tiling, seconds, gpu = target.gpu](const Problem& same) {
           return mma_kernel(same, operands, tiling, seconds, gpu);
         },
         cost});
  }
}

}  // namespace tare::cuda
