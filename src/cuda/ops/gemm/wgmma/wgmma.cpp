// Hopper's convolution and matrix product: which problems wgmma_conv.cu takes, and its source.
#include <algorithm>

#include "cuda/ops/bias.h"
#include "cuda/ops/gemm/merged_groups.h"
#include "cuda/ops/gemm/resampled_conv.h"
#include "cuda/ops/gemm/wgmma/wgmma_tiling.h"
#include "cuda/ops/gemm/wgmma/wgmma_weights.h"
#include "cuda/ops/needs.h"

namespace tare::cuda {
namespace {

constexpr int64_t kMostWgmmaPhases = 16;  // each has a tensor map among the kernel's arguments
constexpr int64_t kMostPatchTaps = 256;

// Whether TMA can address it.
bool is_mappable(const WgmmaLayer& layer, const Strided& tensor) {
  const Grid grid(layer.product, tensor);
  const auto aligned = [](const Dim& stride) {
    return stride.divisor() % 16 == 0 && stride.at_max() > 0;
  };
  return tensor.alignment % 16 == 0 &&
         (grid.strides[kC] == size_of(tensor.type) || grid.sizes[kC] == 1) &&
         std::all_of(grid.strides.begin() + kW, grid.strides.end(), aligned);
}

Dim lower_corner(const ops::Sliding& s) { return -s.pad_begin; }
Dim upper_corner(const ops::Sliding& s) { return s.pad_end - (s.reach() - 1); }

// With three spatial axes, corners and taps' offsets have five bits each.
bool fits_im2col(const ops::Sliding& s) {
  const auto fits = [](const Dim& corner) {
    return corner.lowest() >= -16 && corner.highest() <= 15;
  };
  return fits(lower_corner(s)) && fits(upper_corner(s)) && s.reach() <= 32 && s.stride <= 8;
}

// The pixels of the output that one row makes.
int64_t places_of(const Product& product) {
  return product.phases() * product.copies[kW] * product.copies[kH] * product.copies[kD];
}

bool can_gather(const Problem& problem, const WgmmaLayer& layer, Gather gather) {
  const ops::Sliding& w = layer.product.window[kW];
  const ops::Sliding& h = layer.product.window[kH];
  const Grid x(layer.product, problem.inputs[0]);
  if (layer.product.is_pooled()) return gather == Gather::kPatch;
  const bool flat = layer.product.is_pointwise() && x.as_line();
  if (gather == Gather::kFlat) return flat;
  if (gather == Gather::kIm2col) {
    return !flat &&
           std::all_of(layer.product.window.begin(), layer.product.window.end(), fits_im2col);
  }
  if (flat && places_of(layer.product) == 1 && Grid(layer.product, problem.outputs[0]).as_line())
    return false;
  return w.stride == 1 && h.stride == 1 && w.size * h.size <= kMostPatchTaps &&
         layer.patch_side(kW) <= 256 && layer.patch_side(kH) <= 256;
}

// The formula without its last term, where the instruction that packs results does that one's work.
// Nothing for a type that cannot be packed.
std::optional<Formula> before_packing(Formula formula, DataType type) {
  if (!is_float(type) && !ends_quantised(formula, type)) return std::nullopt;
  if (type != DataType::kFloat8 || formula.empty()) return formula;
  const Term& last = formula.terms.back();
  if (last.fn == Fn::kCast && last.type == type && last.a == formula.last() - 1)
    formula.terms.pop_back();
  return formula;
}

Route route_for(const Problem& problem, const WgmmaLayer& layer, Gather gather) {
  const Product& product = layer.product;
  const Strided& y = problem.outputs[0];
  const auto movable = [&](const Strided& tensor) {
    return tensor.shape == y.shape && size_of(tensor.type) == layer.result_bytes &&
           is_mappable(layer, tensor) &&
           (gather == Gather::kPatch || Grid(product, tensor).as_line());
  };
  // A store is clipped only to the next 16 bytes, which may be a neighbour's.
  const int64_t pixel_bytes = layer.out_channels * layer.result_bytes;
  Route route = {.gather = gather,
                 .staged = layer.result_bytes <= 4 && movable(y) && !product.is_pooled() &&
                           pixel_bytes % 16 == 0 && before_packing(problem.epilogue, y.type)};
  if (product.phases() > 1) route.staged &= layer.out_channels % 16 == 0 && pixel_bytes % 32 == 0;
  if (places_of(product) > 1) {
    const Grid grid(product, y);
    route.staged &= gather == Gather::kPatch && places_of(product) <= kMostWgmmaPhases;
    for (const Axis a : {kW, kH, kD}) {
      route.staged &=
          grid.sizes[a].lowest() >= product.cell[a] * product.copies[a] && product.skipped[a] == 0;
    }
  } else if (route.staged) {
    const auto found = std::find_if(problem.operands.begin(), problem.operands.end(),
                                    [&](const Strided& t) { return !t.constant && movable(t); });
    if (found != problem.operands.end())
      route.residual = static_cast<int>(found - problem.operands.begin());
  }
  return route;
}

// ---- Tensor maps ----

TensorMapRecipe map_of(int view, DataType type, const Grid& grid, std::vector<int> box) {
  const int swizzle = static_cast<int>(size_of(type)) * box[0];
  box.resize(kAxes, 1);
  return {.view = view,
          .type = type,
          .sizes = {grid.sizes.begin(), grid.sizes.end()},
          .strides = {grid.strides.begin() + kW, grid.strides.end()},
          .box = std::move(box),
          .steps = std::vector(kAxes, 1),
          .swizzle_bytes = swizzle};
}

TensorMapRecipe input_map(const Problem& problem, const WgmmaLayer& layer, const Tiling& t) {
  const Grid x(layer.product, problem.inputs[0]);
  const DataType type = layer.multiplier.rounds() ? DataType::kTf32 : problem.inputs[0].type;
  const int rows = 64 * t.tile_blocks();
  if (t.route.gather == Gather::kFlat)
    return map_of(0, type, x.as_line().value(), {t.tile_k, rows});
  if (t.route.gather == Gather::kPatch) {
    return map_of(
        0, type, x,
        {t.tile_k, static_cast<int>(layer.patch_side(kW)), static_cast<int>(layer.patch_side(kH))});
  }
  TensorMapRecipe map = map_of(0, type, x, {t.tile_k});
  map.box = {t.tile_k, rows};
  for (const Axis a : {kW, kH, kD}) {
    map.steps[a] = static_cast<int>(layer.product.window[a].stride);
    map.lower_corner.push_back(lower_corner(layer.product.window[a]));
    map.upper_corner.push_back(upper_corner(layer.product.window[a]));
  }
  return map;
}

// One for each phase or copy: the output, or an operand like it, in boxes of a warp's 16 rows.
std::vector<TensorMapRecipe> output_maps(const Problem& problem, int view, const WgmmaLayer& layer,
                                         const Tiling& t) {
  const Grid whole(layer.product, problem.view(view));
  const DataType type = problem.view(view).type;
  if (t.route.gather != Gather::kPatch)
    return {map_of(view, type, whole.as_line().value(), {t.box_columns, 16})};
  std::vector<TensorMapRecipe> maps;
  const int wide = std::min(layer.block_side(kW), 16);
  for (int64_t phase = 0; phase < places_of(layer.product); ++phase) {
    Grid grid = whole;
    Dim offset = 0;
    int64_t rest = phase;
    for (const Axis a : {kW, kH, kD}) {
      const int64_t side = layer.product.cell[a] * layer.product.copies[a];
      const int64_t place = rest % side;
      rest /= side;
      offset += whole.strides[a] * place;
      grid.sizes[a] = ceil_div(whole.sizes[a] - place, side);
      grid.strides[a] *= side;
    }
    maps.push_back(map_of(view, type, grid, {t.box_columns, wide, 16 / wide}));
    maps.back().offset = offset;
  }
  return maps;
}

// ---- Source ----

void describe_layer(KernelSource& source, const WgmmaLayer& layer) {
  layer.product.describe(source);
  source.constants("kCell", layer.product.cell);
  source.constants("kPool", layer.product.pool);
  source.constants("kCopies", layer.product.copies);
  source.dims("skipped", {layer.product.skipped.begin(), layer.product.skipped.end()});
  source.constant("kGroupColumns", layer.columns() / layer.product.groups);
  source.constant("kBlockW", layer.block_side(kW));
  source.flag("kQuads", layer.has_quads());
  source.constant("kInChannels", layer.in_channels);
  source.constant("kOutChannels", layer.out_channels);
  source.flag("kByteWeights", layer.byte_weights);
  source.constant("kColumns", layer.columns());
  source.dims("extent", {layer.product.extent.begin(), layer.product.extent.end()});
}

void describe_tiling(KernelSource& source, const Tiling& t) {
  source.constant("kGather", static_cast<int>(t.route.gather));
  source.constant("kConsumers", t.consumers);
  source.constant("kBlocks", t.blocks);
  source.flag("kPingPong", t.ping_pong);
  source.constant("kTileN", t.tile_n);
  source.constant("kTileK", t.tile_k);
  source.constant("kSplit", t.split);
  source.constant("kXStages", t.x_stages);
  source.constant("kWStages", t.w_stages);
  source.flag("kRefillX", t.refill_x);
  source.flag("kRefillW", t.refill_w);
  source.flag("kManyTiles", t.tiles.highest() > t.workers.highest());
  source.constant("kBoxColumns", t.box_columns);
  source.constant("kStagingBytes", t.staging_bytes);
  source.constant("kSharedBytes", t.shared_bytes);
  source.dim("tiles", t.tiles);
  source.dim("workers", t.workers);
  source.declare(t.split > 1 ? "#define CLUSTER __cluster_dims__(kSplit, 1, 1)"
                             : "#define CLUSTER");
  source.constant("kFoldLoads", t.fold_loads);
}

void describe_epilogue(KernelSource& source, const Problem& problem, const WgmmaLayer& layer,
                       const Tiling& t) {
  // Integer sums cannot start from a bias.
  const BiasSplit bias = is_float(layer.multiplier.atom.types.sum)
                             ? split_bias(problem, layer.product.column_axis)
                             : BiasSplit{.rest = problem.epilogue};
  if (bias.operand >= 0) source.declare(fmt::format("#define BIAS operand{}", bias.operand));
  source.epilogue(t.route.staged ? before_packing(bias.rest, problem.outputs[0].type).value()
                                 : bias.rest);
  std::string late = "#define EACH_LATE_CONSTANT(F)";
  for (int i = 0; i < std::ssize(problem.operands); ++i) {
    if (i != bias.operand && problem.operands[i].constant) late += fmt::format(" F(operand{})", i);
  }
  source.declare(late);
}

Kernel make_kernel(const Problem& problem, const WgmmaLayer& layer, const Tiling& t, double seconds,
                   const Gpu& gpu) {
  KernelSource source("wgmma_conv.cu", problem);
  source.tensor_maps("x_map", {input_map(problem, layer, t)});
  if (t.route.staged) {
    source.declare("#define STAGED");
    source.tensor_maps("y_maps", output_maps(problem, problem.output_view(), layer, t));
  }
  if (t.route.residual >= 0) {
    source.declare(fmt::format("#define RESIDUAL operand{}", t.route.residual));
    source.tensor_maps("residual_map",
                       output_maps(problem, problem.operand_view(t.route.residual), layer, t));
  }
  source.pointer("weights", 1, "const u8");
  layer.multiplier.declare(source, t.tile_n);
  describe_epilogue(source, problem, layer, t);
  if (mixes_groups(problem))
    declare_own_groups(problem, pack_for_wgmma(problem, layer).bytes, source);
  describe_layer(source, layer);
  describe_tiling(source, t);
  const Launch launch = {{t.workers * t.split, 1, 1}, t.threads, t.shared_bytes, t.per_sm};
  // Clusters leave some multiprocessors over, and may need two blocks on others.
  return source.finish(t.split > 2 ? launch : spread_evenly(launch, seconds, gpu));
}

}  // namespace

void offer_wgmma(const Problem& problem, const Product& product, const Target& target,
                 Offers& offers) {
  if (target.gpu.sm != 90) return;
  if (problem.op->as<ResampledConv>() != nullptr && product.channels.at_max() <= kStemChannels)
    return;
  const std::string family = fmt::format("wgmma.{}", product.operation);
  std::string why;
  std::optional<WgmmaLayer> described = as_wgmma_layer(problem, product, target.gpu, why);
  if (!described) return decline(offers, family, why);
  const auto layer = std::make_shared<const WgmmaLayer>(std::move(*described));
  const DataType type = layer->multiplier.a();
  if (problem.inputs[0].type != type || !is_mappable(*layer, problem.inputs[0])) {
    return decline(
        offers, family,
        fmt::format("the input is not {} with channels last, in 16-byte steps", name_of(type)));
  }

  const char* fusion = product.is_pooled()             ? "pooled-"
                       : product.outputs_per_sum() > 1 ? "upsampled-"
                                                       : "";
  const size_t before = offers.size();
  const PackedWeight weights = pack_for_wgmma(problem, *layer);
  for (const Gather gather : {Gather::kFlat, Gather::kIm2col, Gather::kPatch}) {
    if (!can_gather(problem, *layer, gather)) continue;
    for (const Tiling& t : tilings(*layer, route_for(problem, *layer, gather), target.gpu)) {
      if (t.split > 1 && mixes_groups(problem)) continue;  // no thread has a whole sum in time
      const Cost cost = cost_of(problem, *layer, t, target.gpu);
      const double seconds = cost.seconds();
      offers.push_back(
          {{.name = fmt::format("{}/{}{}{}", family, layer->multiplier.label(), fusion, t.name()),
            .seconds = seconds,
            .weights = {weights},
            .may_overwrite = operand_views(problem)},
           [layer, t, seconds, gpu = target.gpu](const Problem& p) {
             return make_kernel(p, *layer, t, seconds, gpu);
           },
           cost});
    }
  }
  if (offers.size() == before) decline(offers, family, "its window is too wide for TMA");
}

}  // namespace tare::cuda
