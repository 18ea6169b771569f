// Depthwise convolution and max pooling with channels last, by window.cu and depthwise_rows.cu.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "cuda/ops/axes.h"
#include "cuda/ops/bias.h"
#include "cuda/ops/families.h"
#include "graph/ops/conv.h"
#include "graph/ops/pool.h"

namespace tare::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int64_t kMostSpan = 100;        // inputs behind a thread's tile, whose loads are unrolled
constexpr int64_t kMostByteTaps = 512;    // whose sum float32 holds exactly
constexpr int64_t kMostHeldByRows = 124;  // inputs and sums in registers

struct WindowTile {
  int wide;
  int high;
  int vector;
  bool by_rows = false;
};

constexpr WindowTile kWindowTiles[] = {
    {1, 1, 8},       {1, 1, 4},       {2, 1, 8},       {2, 2, 4},       {4, 2, 4},
    {7, 1, 4},       {7, 2, 2},       {2, 2, 2},       {1, 1, 1},       {4, 1, 2, true},
    {7, 1, 2, true}, {7, 2, 2, true}, {8, 2, 2, true}, {7, 1, 4, true}, {14, 1, 2, true},
    {7, 4, 2, true}, {8, 1, 1, true}};

int64_t side_of(const Axes& axes, Axis a, int outputs) {
  return (outputs - 1) * axes.window[a].stride + axes.window[a].reach();
}

int64_t span_of(const Axes& axes, const WindowTile& tile) {
  return side_of(axes, kW, tile.wide) * side_of(axes, kH, tile.high);
}

// From [channel][tap] to [tap][channel].
PackedWeight taps_first(const ConstantPtr& weights) {
  const int64_t element = size_of(weights->type());
  const int64_t count = element_count(weights->dims());
  const auto write = [=](Sink& sink) {
    const Array source = weights->read();
    const int64_t channels = source.dims()[0];
    std::vector<std::byte> packed(count * element);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t from = i % channels * (count / channels) + i / channels;
      std::memcpy(&packed[i * element], &source.bytes()[from * element], element);
    }
    sink.write(packed);
  };
  return {.view = 1, .layout = "taps-first", .bytes = count * element, .write = write};
}

Dim count_items(const Problem& problem, const Axes& axes, const WindowTile& tile) {
  const Strided& y = problem.outputs[0];
  return axes.tiles(y, tile.wide, tile.high) * (y.shape[1].constant() / tile.vector);
}

Kernel make_kernel(const Problem& problem, const Axes& axes, const WindowTile& tile) {
  const bool weighted = problem.inputs.size() > 1;
  const Dim items = count_items(problem, axes, tile);
  KernelSource source(tile.by_rows ? "depthwise_rows.cu" : "window.cu", problem);
  source.tensor("x", 0);
  source.declare(fmt::format("using Weight = {};", cuda_type(problem.inputs.back().type)));
  if (weighted) {
    source.declare("#define WEIGHTED");
    source.pointer("weights", 1, "const Weight");
  }
  if (weighted && is_float(problem.inputs[0].type)) {
    epilogue_after_bias(source, problem, 1);
  } else {
    source.epilogue();
  }
  axes.describe(source);
  source.flag("kMaximum", !weighted);
  const DataType type = problem.inputs[0].type;
  const float lowest = is_float(type) ? -INFINITY : static_cast<float>(traits_of(type).lowest);
  source.real("kOutside", weighted ? 0 : lowest);
  source.constant("kChannels", problem.outputs[0].shape[1].constant());
  source.constant("kVector", tile.vector);
  source.constant("kTileW", tile.wide);
  source.constant("kTileH", tile.high);
  source.dim("items", items);
  return source.finish({{ceil_div(items, kThreads), 1, 1}, kThreads, 0, tile.by_rows ? 3 : 4});
}

double estimate_seconds(const Problem& problem, const Axes& axes, const WindowTile& tile,
                        const Target& target) {
  // A thread's instructions: a load, a test and conversions for each input; then the arithmetic.
  const double inputs = span_of(axes, tile) * axes.window[kD].size;
  const double outputs = tile.wide * tile.high * tile.vector;
  const double weights = problem.inputs.size() > 1
                             ? axes.taps() * (1.0 + tile.vector) * (tile.by_rows ? tile.high : 1)
                             : 0;
  const double instructions =
      50 + inputs * (4 + tile.vector) + outputs * (axes.taps() + 3.0) + weights;
  const double threads = count_items(problem, axes, tile).at_usual();
  const double issue = instructions * threads / (0.7 * target.fp32_flops / 2);
  const double alone = instructions * 1.2e-9;  // a lone warp issues every other clock
  return launch_seconds(target) + alone +
         std::hypot(issue, memory_seconds(target, problem.bytes()));
}

}  // namespace

void offer_window(const Problem& problem, const Target& target, Offers& offers) {
  const auto* conv = problem.op->as<ops::Conv>();
  const auto* pool = problem.op->as<ops::Pool>();
  if (conv == nullptr && (pool == nullptr || pool->kind != ops::Pool::Kind::kMax)) return;
  const Strided& x = problem.inputs[0];
  const Dim& channels = x.shape[1];
  if (conv != nullptr && (conv->transposed || channels != conv->groups ||
                          problem.outputs[0].shape[1] != channels || !problem.inputs[1].constant)) {
    return;
  }
  const std::string family = conv != nullptr ? "plain.depthwise" : "plain.maxpool";
  const Axes axes = Axes::of(conv != nullptr ? conv->axes : pool->axes);
  const bool is_bytes =
      (x.type == DataType::kInt8 || x.type == DataType::kUint8) && axes.taps() <= kMostByteTaps;
  if ((!is_float(x.type) && !is_bytes) || !channels.is_constant() || channels == 0 ||
      problem.outputs.size() > 1 || x.strides[1] != 1) {
    return decline(offers, family,
                   "the input is not of floats or bytes with a fixed number of channels, last");
  }

  const int64_t plane_taps = axes.window[kW].size * axes.window[kH].size;
  const int widest = std::gcd(std::max(run_length(x, 1), 1), static_cast<int>(channels.constant()));
  const bool is_large = conv != nullptr && plane_taps > 9;
  const auto applies = [&](const WindowTile& tile) {
    if (tile.by_rows) {
      const int64_t held = side_of(axes, kW, tile.wide) + tile.wide * tile.high;
      return is_large && held * tile.vector <= kMostHeldByRows &&
             tile.vector >= std::min(widest, 2) && (tile.high == 1 || axes.window[kH].size > 1);
    }
    return !(tile.vector == 1 && widest > 1 && plane_taps <= 25) &&
           span_of(axes, tile) <= kMostSpan && (conv == nullptr || plane_taps * tile.vector <= 72);
  };
  for (const WindowTile& tile : kWindowTiles) {
    if (tile.vector > widest || !applies(tile)) continue;
    if (count_items(problem, axes, tile).highest() > INT32_MAX) continue;
    Offer offer = {{.name = fmt::format("{}/{}{}x{}x{}", family, tile.by_rows ? "rows-" : "",
                                        tile.high, tile.wide, tile.vector),
                    .seconds = estimate_seconds(problem, axes, tile, target),
                    .may_overwrite = operand_views(problem)},
                   [axes, tile](const Problem& p) { return make_kernel(p, axes, tile); }};
    if (conv != nullptr) offer.tactic.weights = {taps_first(problem.inputs[1].constant)};
    offers.push_back(std::move(offer));
  }
}

}  // namespace tare::cuda
