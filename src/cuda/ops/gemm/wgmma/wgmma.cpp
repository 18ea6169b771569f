// Hopper's convolution and matrix product: which problems wgmma_conv.cu takes, and its source.
#include <algorithm>

#include "cuda/ops/bias.h"
#include "cuda/ops/families.h"
#include "cuda/ops/gemm/resampled_conv.h"
#include "cuda/ops/gemm/wgmma/wgmma_tiling.h"
#include "cuda/ops/gemm/wgmma/wgmma_weights.h"
#include "cuda/ops/needs.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"

namespace tare::cuda {
namespace {

constexpr int64_t kMostWgmmaPhases = 16;  // each has a tensor map among the kernel's arguments
constexpr int64_t kMostPatchTaps = 25;    // they are unrolled

// Whether TMA can address it.
bool is_mappable(const ImplicitGemm& gemm, const Strided& tensor) {
  const Grid grid = gemm.grid(tensor);
  const auto aligned = [](const Dim& stride) {
    return stride.divisor() % 16 == 0 && stride.at_max() > 0;
  };
  return tensor.type == DataType::kFloat16 && tensor.alignment % 16 == 0 &&
         (grid.strides[kC] == 2 || grid.sizes[kC] == 1) &&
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

bool can_gather(const Problem& problem, const ImplicitGemm& gemm, Gather gather) {
  const ops::Sliding& w = gemm.window[kW];
  const ops::Sliding& h = gemm.window[kH];
  const Grid x = gemm.grid(problem.inputs[0]);
  if (gemm.is_pooled()) return gather == Gather::kPatch;
  const bool flat = gemm.is_pointwise() && x.as_line() && gemm.phases() == 1;
  if (gather == Gather::kFlat) return flat;
  if (gather == Gather::kIm2col) {
    return !flat && gemm.phases() == 1 &&
           std::all_of(gemm.window.begin(), gemm.window.end(), fits_im2col);
  }
  if (flat && gemm.grid(problem.outputs[0]).as_line()) return false;
  return w.stride == 1 && h.stride == 1 && w.size * h.size <= kMostPatchTaps &&
         patch_side(w) <= 256 && patch_side(h) <= 256;
}

Route route_for(const Problem& problem, const ImplicitGemm& gemm, Gather gather) {
  const Strided& y = problem.outputs[0];
  const auto movable = [&](const Strided& tensor) {
    return tensor.shape == y.shape && is_mappable(gemm, tensor) &&
           (gather == Gather::kPatch || gemm.grid(tensor).as_line());
  };
  // A store is clipped only to the next 16 bytes, which may be a neighbour's.
  Route route = {.gather = gather,
                 .staged = movable(y) && gemm.outputs_per_sum() == 1 && gemm.out_channels % 8 == 0};
  if (gemm.phases() > 1) {
    const Grid grid = gemm.grid(y);
    route.staged &= gemm.phases() <= kMostWgmmaPhases && gemm.out_channels % 16 == 0;
    for (const Axis a : {kW, kH, kD}) route.staged &= grid.sizes[a].lowest() >= gemm.cell[a];
  } else if (route.staged) {
    const auto found = std::find_if(problem.operands.begin(), problem.operands.end(),
                                    [&](const Strided& t) { return !t.constant && movable(t); });
    if (found != problem.operands.end())
      route.residual = static_cast<int>(found - problem.operands.begin());
  }
  return route;
}

// ---- Tensor maps ----

TensorMapRecipe map_of(int view, const Grid& grid, std::vector<int> box) {
  const int swizzle = 2 * box[0];
  box.resize(kAxes, 1);
  return {.view = view,
          .sizes = {grid.sizes.begin(), grid.sizes.end()},
          .strides = {grid.strides.begin() + kW, grid.strides.end()},
          .box = std::move(box),
          .steps = std::vector(kAxes, 1),
          .swizzle_bytes = swizzle};
}

TensorMapRecipe input_map(const Problem& problem, const ImplicitGemm& gemm, const Tiling& t) {
  const Grid x = gemm.grid(problem.inputs[0]);
  const int rows = 64 * t.tile_blocks();
  if (t.route.gather == Gather::kFlat) return map_of(0, x.as_line().value(), {t.tile_k, rows});
  if (t.route.gather == Gather::kPatch) {
    return map_of(0, x,
                  {t.tile_k, static_cast<int>(patch_side(gemm.window[kW])),
                   static_cast<int>(patch_side(gemm.window[kH]))});
  }
  TensorMapRecipe map = map_of(0, x, {t.tile_k});
  map.box = {t.tile_k, rows};
  for (const Axis a : {kW, kH, kD}) {
    map.steps[a] = static_cast<int>(gemm.window[a].stride);
    map.lower_corner.push_back(lower_corner(gemm.window[a]));
    map.upper_corner.push_back(upper_corner(gemm.window[a]));
  }
  return map;
}

// One for each phase: the output, or an operand like it, in boxes of a warp's 16 rows.
std::vector<TensorMapRecipe> output_maps(const Problem& problem, int view, const ImplicitGemm& gemm,
                                         const Tiling& t) {
  const Grid whole = gemm.grid(problem.view(view));
  if (t.route.gather != Gather::kPatch)
    return {map_of(view, whole.as_line().value(), {t.box_columns, 16})};
  std::vector<TensorMapRecipe> maps;
  for (int64_t phase = 0; phase < gemm.phases(); ++phase) {
    Grid grid = whole;
    Dim offset = 0;
    int64_t rest = phase;
    for (const Axis a : {kW, kH, kD}) {
      const int64_t place = rest % gemm.cell[a];
      rest /= gemm.cell[a];
      offset += whole.strides[a] * place;
      grid.sizes[a] = ceil_div(whole.sizes[a] - place, gemm.cell[a]);
      grid.strides[a] *= gemm.cell[a];
    }
    maps.push_back(map_of(view, grid, {t.box_columns, 8, 2}));
    maps.back().offset = offset;
  }
  return maps;
}

// ---- Source ----

// The instruction names each of its sums, so no template can write it for every width.
std::string multiply_function(int columns) {
  const int sums = columns / 2;
  std::string names;
  std::string bindings;
  for (int i = 0; i < sums; ++i) {
    names += fmt::format("{}%{}", i > 0 ? "," : "", i);
    bindings += fmt::format("{}\"+f\"(sums[{}])", i > 0 ? "," : "", i);
  }
  return fmt::format(
      "INLINE void multiply(float (&sums)[{0}], u64 a, u64 b) {{\n"
      "  asm volatile(\"wgmma.mma_async.sync.aligned.m64n{1}k16.f32.f16.f16 {{{2}}}, %{0}, %{3}, "
      "1, 1, 1, 0, 0;\" : {4} : \"l\"(a), \"l\"(b));\n}}",
      sums, columns, names, sums + 1, bindings);
}

void describe_layer(KernelSource& source, const ImplicitGemm& gemm) {
  gemm.describe(source);
  source.constants("kCell", gemm.cell);
  source.constants("kPool", gemm.pool);
  source.constants("kCopies", gemm.copies);
  source.dims("copies_skipped", {gemm.copies_skipped.begin(), gemm.copies_skipped.end()});
  source.constant("kInChannels", gemm.in_channels);
  source.constant("kOutChannels", gemm.out_channels);
  source.flag("kByteWeights", gemm.byte_weights);
  source.constant("kColumns", gemm.columns());
  source.dims("extent", {gemm.extent.begin(), gemm.extent.end()});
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
  source.declare(multiply_function(t.tile_n));
}

Kernel make_kernel(const Problem& problem, const ImplicitGemm& gemm, const Tiling& t) {
  KernelSource source("wgmma_conv.cu", problem);
  source.tensor_maps("x_map", {input_map(problem, gemm, t)});
  if (t.route.staged) {
    source.declare("#define STAGED");
    source.tensor_maps("y_maps", output_maps(problem, problem.output_view(), gemm, t));
  }
  if (t.route.residual >= 0) {
    source.declare(fmt::format("#define RESIDUAL operand{}", t.route.residual));
    source.tensor_maps("residual_map",
                       output_maps(problem, problem.operand_view(t.route.residual), gemm, t));
  }
  source.pointer("weights", 1, "const u8");
  epilogue_after_bias(source, problem, static_cast<int>(gemm.axis[kC]));
  std::string late = "#define EACH_LATE_CONSTANT(F)";
  const int bias = split_bias(problem, static_cast<int>(gemm.axis[kC])).operand;
  for (int i = 0; i < std::ssize(problem.operands); ++i) {
    if (i != bias && problem.operands[i].constant) late += fmt::format(" F(operand{})", i);
  }
  source.declare(late);
  describe_layer(source, gemm);
  describe_tiling(source, t);
  return source.finish({{t.workers * t.split, 1, 1}, t.threads, t.shared_bytes, t.per_sm});
}

}  // namespace

void offer_wgmma(const Problem& problem, const Target& target, Offers& offers) {
  const bool is_conv = without_resampling(problem.op).as<ops::Conv>() != nullptr;
  if ((!is_conv && problem.op->as<ops::MatMul>() == nullptr) || target.gpu.sm != 90) return;
  if (problem.op->as<ResampledConv>() != nullptr &&
      problem.inputs[0].shape[1].at_max() <= kStemChannels) {
    return;
  }
  const std::string family = is_conv ? "wgmma.conv" : "wgmma.matmul";
  if (problem.inputs[1].type != DataType::kFloat16 && problem.inputs[1].type != DataType::kInt8) {
    return decline(offers, family, "the weights are neither fp16 nor int8");
  }
  std::string why;
  std::optional<ImplicitGemm> described = as_implicit_gemm(problem, why);
  if (!described) return decline(offers, family, why);
  const auto gemm = std::make_shared<const ImplicitGemm>(std::move(*described));
  if (!is_mappable(*gemm, problem.inputs[0])) {
    return decline(offers, family, "the input is not fp16 with channels last, in 16-byte steps");
  }
  if (gemm->phases() > 1 && gemm->out_channels % 2 != 0) {
    return decline(offers, family, "it is transposed, with an odd number of channels");
  }
  if (gemm->rows().highest() >= INT32_MAX / 2)
    return decline(offers, family, "it has too many rows");

  const char* fusion = gemm->is_pooled()             ? "pooled-"
                       : gemm->outputs_per_sum() > 1 ? "upsampled-"
                                                     : "";
  const size_t before = offers.size();
  const PackedWeight weights = pack_for_wgmma(problem, *gemm);
  for (const Gather gather : {Gather::kFlat, Gather::kIm2col, Gather::kPatch}) {
    if (!can_gather(problem, *gemm, gather)) continue;
    for (const Tiling& t : tilings(*gemm, route_for(problem, *gemm, gather), target.gpu)) {
      const Cost cost = cost_of(problem, *gemm, t, target.gpu);
      offers.push_back({{.name = family + "/" + fusion + t.name(),
                         .seconds = cost.seconds(),
                         .weights = {weights},
                         .may_overwrite = operand_views(problem)},
                        [gemm, t](const Problem& p) { return make_kernel(p, *gemm, t); },
                        cost});
    }
  }
  if (offers.size() == before) decline(offers, family, "its window is too wide for TMA");
}

}  // namespace tare::cuda
