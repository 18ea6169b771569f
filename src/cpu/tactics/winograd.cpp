#include <algorithm>
#include <cmath>
#include <set>

#include "base/units.h"
#include "cpu/runtime/layout.h"
#include "cpu/tactics/packing.h"
#include "cpu/tactics/products.h"
#include "graph/ops/conv.h"

namespace tare::cpu {
namespace {

constexpr auto kName = "simd.conv/winograd";

// Whether the filters were set and not trained: they count, average or take differences, so their
// sums are meant to be exact, or to keep their sign. A few of them stand for all.
bool are_handmade(const Constant& weights) {
  constexpr int64_t kSamples = 3;
  constexpr size_t kFewSizes = 8;
  const int64_t filters = weights.dims()[0];
  for (int64_t i = 0; i < std::min(kSamples, filters); ++i) {
    const int64_t first = i * filters / std::min(kSamples, filters);
    const Array filter = weights.read(0, first, first + 1).converted(DataType::kFloat32);
    std::set<float> sizes;
    std::array<bool, 2> signs = {};
    for (const float weight : filter.as<float>()) {
      if (weight == 0 || std::isnan(weight)) continue;
      signs[weight < 0 ? 1 : 0] = true;
      sizes.insert(std::abs(weight));
      if (sizes.size() > kFewSizes && signs[0] && signs[1]) return false;
    }
  }
  return true;
}

// Whether the least error could change the formula's value by a whole step. A quantised model's
// sums often fall exactly on a tie.
bool has_steps(const Problem& problem) {
  const std::vector<Term>& terms = problem.epilogue.terms;
  return std::any_of(terms.begin(), terms.end(), [&](const Term& term) {
    if (term.a < 0 || !is_float(terms[term.a].type)) return false;
    if (term.fn == Fn::kQuantise) return !is_float(problem.inputs[1].type);
    return term.fn == Fn::kRound || term.fn == Fn::kFloor || term.fn == Fn::kCeil ||
           term.fn == Fn::kEqual || (term.fn == Fn::kCast && !is_float(term.type));
  });
}

// Why it does not apply; null if it does.
const char* obstacle(const Problem& problem, const ops::Conv& conv) {
  const Strided& x = problem.inputs[0];
  for (const ops::Sliding& axis : std::span(conv.axes).last(2)) {
    if (axis.stride != 1) return "needs a stride of 1";
  }
  if (conv.groups != 1 || conv.transposed) return "needs an ungrouped, forward convolution";
  if (!can_pack(problem.inputs[1])) return "its weights are not constant";
  if (x.shape[1] == 0 || x.shape[1].divisor() % kPanel != 0) return "needs channels in 16s";
  if (!is_dense_along(x, 1)) return "needs channels-last float32";
  if (has_steps(problem)) return "its results are rounded to integers";
  if (are_handmade(*problem.inputs[1].constant))
    return "its filters count or average, which must be exact";
  return nullptr;
}

class Layer {
 public:
  Layer(const Cpu& cpu, const Problem& problem, const ops::Conv& conv)
      : cpu_(cpu),
        problem_(problem),
        channels_(problem.inputs[1].shape[1].constant()),
        filters_(problem.inputs[1].shape[0].constant()),
        planes_(conv.axes.size() == 3 ? conv.axes[0].size : 1) {
    const Strided& y = problem.outputs[0];
    for (int axis = 0; axis < y.rank(); ++axis) {
      const int64_t extent = std::max<int64_t>(y.shape[axis].at_usual(), 1);
      if (axis != 1)
        tiles_ *= axis < y.rank() - 2 ? extent : tiles_along(extent, conv.axes[axis - 2].dilation);
    }
    passes_ = std::clamp<int64_t>(y.shape.back().at_usual(), 1, conv.axes.back().dilation);
  }

  // Blocks of even sizes, within these.
  WinogradBlocks fitted(const WinogradBlocks& most) const {
    const auto even = [](int64_t total, int64_t limit) {
      return ceil_div(total, ceil_div(total, limit));
    };
    WinogradBlocks blocks = most;
    blocks.tiles = std::min(ceil_div(tiles_, passes_), most.tiles);
    blocks.depth = round_up(even(channels_, most.depth), kPanel);
    blocks.columns = chunks(blocks) == 1 ? kPanel : round_up(even(filters_, most.columns), kPanel);
    return blocks;
  }

  Tactic tactic(const std::string& name, const WinogradBlocks& blocks) const {
    Tactic tactic = make_tactic(
        name, "winograd.k16", problem_, [op = problem_.op, type = problem_.inputs[1].type, blocks] {
          Attributes attributes = window_attributes(op->as<ops::Conv>()->axes);
          attributes.push_back(weight_type_attribute(type));
          attributes.push_back(
              {"blocks", {blocks.tiles, blocks.depth, blocks.columns, blocks.prepares}});
          return attributes;
        });
    const double cycles = cycles_with(blocks);
    tactic.weights = {pack_filters(problem_.inputs[1].constant, 1)};
    tactic.seconds = cpu_.seconds({.cycles = cycles,
                                   .weight_bytes = weight_bytes(problem_),
                                   .moved_bytes = moved_bytes(problem_)});
    tactic.scratch_bytes = cpu_.scratch_bytes(blocks.scratch(), cycles) + prepared_bytes(blocks);
    return tactic;
  }

  int64_t prepared_bytes(const WinogradBlocks& blocks) const {
    return blocks.shared_scratch(chunks(blocks), filters_) * size_of(DataType::kFloat32);
  }

 private:
  int64_t chunks(const WinogradBlocks& blocks) const {
    return planes_ * ceil_div(channels_, blocks.depth);
  }

  double cycles_with(const WinogradBlocks& blocks) const {
    // To transform 16 channels of a tile, a row of a panel of weights, and a tile of 16 sums.
    constexpr double kInputCycles = 260;
    constexpr double kWeightCycles = 170;
    constexpr double kOutputCycles = 400;
    const auto tiles = static_cast<double>(tiles_);
    const auto depth = static_cast<double>(planes_ * channels_);
    const auto panels = static_cast<double>(ceil_div(filters_, kPanel));
    const auto down = static_cast<double>(passes_ * ceil_div(tiles_, passes_ * blocks.tiles));
    const auto across =
        static_cast<double>(chunks(blocks) == 1 ? 1 : ceil_div(filters_, blocks.columns));
    return product_cycles({.rows = tiles / down,
                           .columns = static_cast<double>(filters_),
                           .depth = depth / static_cast<double>(chunks(blocks)),
                           .copies = kTilePoints * down * static_cast<double>(chunks(blocks))}) +
           kInputCycles * tiles * depth / kPanel * across +
           kWeightCycles * depth * panels * (blocks.prepares ? 1 : down) +
           kOutputCycles * tiles * panels + epilogue_cycles(problem_, 1);
  }

  const Cpu& cpu_;
  const Problem& problem_;
  int64_t channels_;
  int64_t filters_;
  int64_t planes_;  // taps along a third axis
  int64_t tiles_ = 1;
  int64_t passes_ = 1;  // over columns that are a dilation apart
};

}  // namespace

void add_winograd_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics) {
  const auto* conv = problem.op->as<ops::Conv>();
  if (conv == nullptr || conv->axes.size() < 2 || !is_float(problem.inputs[0].type)) return;
  const auto plane = std::span(conv->axes).last(2);
  if (plane[0].size != 3 || plane[1].size != 3 || problem.outputs[0].shape[1] == 0) return;
  if (const char* reason = obstacle(problem, *conv))
    return tactics.push_back(decline(kName, reason));

  const Layer layer(cpu, problem, *conv);
  const WinogradBlocks prepared = layer.fitted({24, 128, 128, true});
  if (layer.prepared_bytes(prepared) <= 3 * kMiB) {
    tactics.push_back(layer.tactic(std::string(kName) + "-prepared", prepared));
  }
  tactics.push_back(layer.tactic(kName, layer.fitted({56, 256, 256, false})));
  tactics.push_back(layer.tactic(std::string(kName) + "-lean", layer.fitted({24, 64, 64, false})));
}

}  // namespace tare::cpu
