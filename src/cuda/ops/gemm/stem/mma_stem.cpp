// First layers, by mma_stem.cu.
#include "cuda/ops/gemm/stem/mma_stem.h"

#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "cuda/ops/axes.h"
#include "cuda/ops/bias.h"
#include "cuda/ops/families.h"
#include "cuda/ops/gemm/resampled_conv.h"
#include "cuda/ops/needs.h"

namespace tare::cuda {
namespace {

constexpr int64_t kMostTaps = 52;  // whose weights take 104 registers
constexpr int64_t kMostChannels = 128;

struct Stem {
  Axes conv;
  Axes pool;  // of one tap if there is no pooling
  int64_t out_channels;
  int wide = 0;  // the tile
  int high = 0;

  int64_t steps() const { return ceil_div(conv.taps(), 4); }
  int64_t groups() const { return ceil_div(out_channels, 32); }
  int threads() const { return groups() == 3 ? 96 : 128; }
  bool pooled() const { return pool.taps() > 1; }

  int64_t convolved(Axis a) const {
    return ((a == kW ? wide : high) - 1) * pool.window[a].stride + pool.window[a].size;
  }
  int64_t patch(Axis a) const {
    return (convolved(a) - 1) * conv.window[a].stride + conv.window[a].reach();
  }
  // Half a warp reads up to eight pixels of each of two rows, and the banks hold sixteen.
  int64_t pitch() const { return round_up(patch(kW) - 8, 16) + 8; }
  int64_t shared_bytes() const {
    return 8 * conv.window[kD].size * patch(kH) * pitch() +
           (pooled() ? 64 * groups() * convolved(kW) * convolved(kH) : 0);
  }
  int blocks_per_sm(const Gpu& gpu) const {
    const int64_t by_registers = steps() <= 3 ? 5 : (steps() <= 7 ? 3 : 2);
    return static_cast<int>(
        std::min(by_registers, gpu.shared_per_multiprocessor / (shared_bytes() + kKiB)));
  }
};

// [group of 32 channels][step of 4 taps][tile of 8 columns][lane][input channel]. Column c of tile
// j is channel c / 2 * 8 + 2 * j + c % 2 of its group.
PackedWeight by_fragment(const ConstantPtr& weights, const Stem& stem) {
  const int64_t count = stem.groups() * stem.steps() * 4 * 32 * 4;
  const auto write = [=](Sink& sink) {
    const Array source = weights->read().converted(DataType::kFloat16);
    const int64_t inputs = source.dims()[1];
    const int64_t taps = stem.conv.taps();
    std::vector<uint16_t> packed(count);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t column = i / 16 % 8;
      const int64_t tap = i / 512 % stem.steps() * 4 + i / 4 % 4;
      const int64_t out =
          i / 512 / stem.steps() * 32 + column / 2 * 8 + i / 128 % 4 * 2 + column % 2;
      if (out < stem.out_channels && tap < taps && i % 4 < inputs) {
        packed[i] = source.as<uint16_t>()[(out * inputs + i % 4) * taps + tap];
      }
    }
    sink.write(std::as_bytes(std::span(packed)));
  };
  return {.view = 1, .layout = "mma.stem", .bytes = 2 * count, .write = write};
}

Kernel make_kernel(const Problem& problem, const Stem& stem, const Gpu& gpu) {
  KernelSource source("mma_stem.cu", problem);
  source.tensor("x", 0);
  source.pointer("weights", 1, "const uint2");
  if (is_float(problem.arithmetic.sum)) {
    epilogue_after_bias(source, problem, 1);
  } else {
    source.epilogue();  // which keeps the sums whole numbers
  }
  stem.conv.describe(source);
  Shape extent;
  Shape pool_pad;
  Dims pool_size;
  Dims pool_stride;
  for (const Axis a : {kC, kW, kH}) {
    extent.push_back(stem.conv.window[a].positions(stem.conv.size(problem.inputs[0], a)));
    pool_pad.push_back(stem.pool.window[a].pad_begin);
    pool_size.push_back(stem.pool.window[a].size);
    pool_stride.push_back(stem.pool.window[a].stride);
  }
  source.dims("extent", extent);
  source.dims("pool_pad", pool_pad);
  source.constants("kPoolSize", pool_size);
  source.constants("kPoolStride", pool_stride);
  source.flag("kPooled", stem.pooled());
  source.flag("kFinishesFirst", size_of(problem.inputs[1].type) == 1);
  source.constant("kInChannels", problem.inputs[1].shape[1].constant());
  source.constant("kOutChannels", stem.out_channels);
  source.constant("kTileW", stem.wide);
  source.constant("kTileH", stem.high);
  source.constant("kPatchPitch", stem.pitch());
  const Dim tiles = stem.conv.tiles(problem.outputs[0], stem.wide, stem.high);
  const int per_sm = stem.blocks_per_sm(gpu);
  source.dim("tiles", tiles);
  return source.finish({{min(tiles, gpu.multiprocessors * per_sm), 1, 1},
                        stem.threads(),
                        static_cast<int>(stem.shared_bytes()),
                        per_sm});
}

double estimate_seconds(const Problem& problem, const Stem& stem, const Target& target) {
  const int64_t tiles = stem.conv.tiles(problem.outputs[0], stem.wide, stem.high).at_usual();
  const double on_one = ceil_div(tiles, target.gpu.multiprocessors);
  const double turns = std::ceil(on_one / stem.blocks_per_sm(target.gpu));
  // A tile's work in a multiprocessor's clocks, of which it does 256 fp32 operations in each.
  const double fragments = ceil_div(stem.convolved(kW) * stem.convolved(kH), 16) * stem.groups();
  const double staged = stem.patch(kW) * stem.patch(kH) * stem.conv.window[kD].size;
  const double clocks = fragments * (14.0 * stem.steps() + 25) + 0.8 * staged;
  const double clock = target.fp32_flops / 256 / target.gpu.multiprocessors;
  return launch_seconds(target) + std::hypot((on_one * clocks + turns * 1000) / clock,
                                             memory_seconds(target, problem.bytes()));
}

}  // namespace

std::string why_no_stem(const ops::Conv& conv, const ConstantPtr& weights, Arithmetic arithmetic,
                        const Target& target) {
  if (target.gpu.sm < 80) return "it needs sm_80";
  if (conv.transposed || conv.groups != 1) return "it is transposed or grouped";
  if (weights == nullptr) return "the weights are not constant";
  // Float16 holds every byte, and float32 every sum of so few products.
  if (arithmetic.a != DataType::kFloat16 && size_of(arithmetic.a) > 1) {
    return fmt::format("the layer is {}", name_of(arithmetic.a));
  }
  if (weights->dims()[1] > kStemChannels || element_count(weights->dims()) == 0 ||
      weights->dims()[0] > kMostChannels || Axes::of(conv.axes).taps() > kMostTaps) {
    return fmt::format("it takes {} input channels, {} output channels and {} taps at most",
                       kStemChannels, kMostChannels, kMostTaps);
  }
  return {};
}

bool stem_can_pool(const ops::Conv& conv, const ops::Pool& pool, const ConstantPtr& weights,
                   Arithmetic arithmetic, const Target& target) {
  if (!why_no_stem(conv, weights, arithmetic, target).empty() || pool.kind != ops::Pool::Kind::kMax)
    return false;
  const Stem stem = {Axes::of(conv.axes), Axes::of(pool.axes), weights->dims()[0], 4, 4};
  const ops::Sliding& depth = stem.pool.window[kD];
  // Windows that overlap much would convolve the same pixels again and again.
  const auto thrifty = [&](Axis a) {
    const ops::Sliding& window = stem.pool.window[a];
    return window.dilation == 1 && window.size <= 3 && 2 * window.stride >= window.size;
  };
  return stem.pooled() && depth.size == 1 && depth.stride == 1 && depth.pad_begin == 0 &&
         depth.pad_end == 0 && thrifty(kW) && thrifty(kH) && stem.shared_bytes() <= 48 * kKiB;
}

void offer_mma_stem(const Problem& problem, const Target& target, Offers& offers) {
  const auto* fused = problem.op->as<ResampledConv>();
  const auto* conv = without_resampling(problem.op).as<ops::Conv>();
  if (conv == nullptr || problem.inputs[0].shape[1].at_max() > kStemChannels) return;
  const ConstantPtr& weights = problem.inputs[1].constant;
  std::string why = why_no_stem(*conv, weights, problem.arithmetic, target);
  if (!why.empty()) return decline(offers, "mma.stem", std::move(why));

  Stem stem = {Axes::of(conv->axes), {}, weights->dims()[0]};
  if (fused != nullptr) stem.pool = Axes::of(fused->resampling->as<ops::Pool>()->axes);
  using Sizes = std::vector<std::array<int, 2>>;
  const Sizes sizes =
      fused != nullptr         ? Sizes{{4, 4}, {8, 4}, {7, 7}, {8, 7}, {8, 8}, {14, 4}, {14, 7}}
      : conv->axes.size() == 1 ? Sizes{{64, 1}, {256, 1}}
                               : Sizes{{16, 4}, {16, 8}, {16, 16}, {32, 8}, {32, 16}};
  for (const auto [wide, high] : sizes) {
    stem.wide = wide;
    stem.high = high;
    if (stem.shared_bytes() > target.gpu.shared_per_block) continue;
    offers.push_back(
        {{.name = fmt::format("mma.stem/{}{}x{}", stem.pooled() ? "pooled-" : "", high, wide),
          .seconds = estimate_seconds(problem, stem, target),
          .weights = {by_fragment(weights, stem)},
          .may_overwrite = operand_views(problem)},
         [stem, gpu = target.gpu](const Problem& p) { return make_kernel(p, stem, gpu); }});
  }
}

}  // namespace tare::cuda
