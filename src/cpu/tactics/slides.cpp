// Depthwise and narrowly grouped convolutions, and maxima, on tiles that are laid out in the L1
// cache.
#include <algorithm>

#include "cpu/runtime/layout.h"
#include "cpu/tactics/packing.h"
#include "cpu/tactics/products.h"
#include "graph/ops/conv.h"
#include "graph/ops/pool.h"

namespace tare::cpu {
namespace {

// Floats hold the sum of this many products of bytes exactly.
constexpr int64_t kMostByteTaps = (1 << 24) / (255 * 128);

bool gives_integers(const Problem& problem) {
  const std::vector<Term>& terms = problem.epilogue.terms;
  if (terms.empty()) return !is_float(problem.outputs[0].type);
  return std::any_of(terms.begin(), terms.end(), [](const Term& term) {
    return term.fn == Fn::kResult && !is_float(term.type);
  });
}

// The channels of each group, if the same go out as come in and several groups fill a panel; else
// 0.
int64_t group_width(const Problem& problem) {
  const auto* conv = problem.op->as<ops::Conv>();
  const Dim& channels = problem.outputs[0].shape[1];
  for (const int64_t width : {1, 2, 4, 8}) {
    const bool fits =
        !conv->transposed && (width == 1 || conv->groups > 1) && channels == conv->groups * width;
    if (fits && problem.inputs[0].shape[1] == channels) return width;
  }
  return 0;
}

Tactic slide_tactic(const Cpu& cpu, const Problem& problem, const std::vector<ops::Sliding>& axes,
                    const ops::Conv* conv) {
  const std::string name = conv != nullptr ? "simd.conv/depthwise-tiled" : "simd.pool/tiled";
  const Strided& x = problem.inputs[0];
  const int64_t width = conv != nullptr ? group_width(problem) : 1;
  if (axes.size() > 2) return decline(name, "takes one or two axes");
  if ((x.type != DataType::kFloat32 && !is_byte(x.type)) ||
      (x.strides[1] != 1 && x.shape[1] != 1)) {
    return decline(name, "needs channels-last float32 or bytes");
  }
  const ops::Sliding down = axes.size() == 2 ? axes[0] : ops::Sliding();
  const ops::Sliding& across = axes.back();
  const int64_t taps = down.size * across.size;
  const bool is_long = std::max({down.reach(), across.reach(), across.stride}) > kMostLaidPixels;
  const int64_t pixels =
      is_long ? INT64_MAX : laid_pixels(down.reach(), across.reach(), across.stride);
  if (pixels > kMostLaidPixels || taps > (is_byte(x.type) ? kMostByteTaps / width : kMostSlideTaps))
    return decline(name, "its window is too large");
  if (conv != nullptr && !can_pack(problem.inputs[1]))
    return decline(name, "its weights are not constant");
  if (conv != nullptr && gives_integers(problem) && is_byte(x.type))
    return decline(name, "gives its sums as floats");

  // Tiles of about 8 by 16 results overlap by the window's reach.
  const Strided& y = problem.outputs[0];
  const double panels = usual_count(y) / std::max(usual(y.shape[1]), 1.0) *
                        static_cast<double>(ceil_div(y.shape[1].at_usual(), kPanel));
  const double laid = static_cast<double>((axes.size() == 2 ? 7 * down.stride + down.reach() : 8) *
                                          (15 * across.stride + across.reach())) /
                      128;
  const double cycles =
      panels * (1.15 * static_cast<double>(width * taps + width - 1) + 4 * laid + 4) +
      epilogue_cycles(problem, 1);

  Tactic tactic = make_tactic(
      name, conv != nullptr ? "slide.k16" : "slide.max", problem,
      [axes, width, fill = conv != nullptr ? conv->fill : 0, type = problem.inputs.back().type] {
        Attributes attributes = window_attributes(axes);
        attributes.insert(attributes.end(),
                          {{"fill", {fill}}, {"width", {width}}, weight_type_attribute(type)});
        return attributes;
      });
  if (conv != nullptr) tactic.weights = {pack_turns(problem.inputs[1].constant)};
  tactic.seconds = cpu.seconds({.cycles = cycles, .moved_bytes = moved_bytes(problem)});
  tactic.scratch_bytes = cpu.scratch_bytes(slide_scratch(pixels, taps), cycles);
  return tactic;
}

}  // namespace

void add_slide_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics) {
  const auto* conv = problem.op->as<ops::Conv>();
  if (conv != nullptr && group_width(problem) > 0) {
    tactics.push_back(slide_tactic(cpu, problem, conv->axes, conv));
  }
  const auto* pool = problem.op->as<ops::Pool>();
  if (pool != nullptr && pool->kind == ops::Pool::Kind::kMax && is_byte(problem.inputs[0].type)) {
    tactics.push_back(slide_tactic(cpu, problem, pool->axes, nullptr));
  }
}

}  // namespace tare::cpu
