#include "graph/ops/conv.h"

#include "cpu/runtime/layout.h"
#include "cpu/tactics/packing.h"
#include "cpu/tactics/products.h"

namespace tare::cpu {
namespace {

double taps_of(const ops::Conv& conv) {
  double taps = 1;
  for (const ops::Sliding& axis : conv.axes) taps *= static_cast<double>(axis.size);
  return taps;
}

Tactic conv_tactic(std::string name, std::string operation, const Problem& problem) {
  return make_tactic(
      std::move(name), std::move(operation), problem,
      [op = problem.op, type = problem.inputs[1].type, packs = can_pack(problem.inputs[1]),
       of_bytes = is_byte(problem.inputs[0].type)] {
        const auto& conv = *op->as<ops::Conv>();
        Attributes attributes = window_attributes(conv.axes);
        attributes.push_back({"groups", {conv.groups}});
        attributes.push_back({"transposed", {conv.transposed}});
        attributes.push_back(weight_type_attribute(type));
        if (of_bytes)
          attributes.insert(attributes.end(), {{"fill", {conv.fill}}, {"packed", {packs}}});
        return attributes;
      });
}

Tactic direct(const Cpu& cpu, const Problem& problem, const ops::Conv& conv) {
  const Strided& x = problem.inputs[0];
  const Strided& w = problem.inputs[1];
  const Strided& y = problem.outputs[0];
  const bool packs = can_pack(w);
  const bool of_bytes = is_byte(x.type);
  const auto groups = static_cast<double>(conv.groups);
  ProductShape shape{
      .rows = usual_count(y) / std::max(usual(y.shape[1]), 1.0),
      .columns = usual(y.shape[1]) / groups,
      .depth = usual(x.shape[1]) / groups * taps_of(conv),
      .copies = groups,
      .gathers = !is_dense_along(x, 1) || x.shape[1].lowest() / conv.groups < kFewChannels,
      .expands = !packs || (!of_bytes && w.type != DataType::kFloat32),
      .of_bytes = of_bytes};
  for (size_t i = 0; i < conv.axes.size() && conv.transposed; ++i) {
    const auto phases = static_cast<double>(conv.axes[i].stride);
    shape.rows /= phases;
    shape.depth /= phases;
    shape.copies *= phases;
  }
  const double cycles = product_cycles(shape) + epilogue_cycles(problem, 1);

  Tactic tactic = of_bytes ? conv_tactic("simd.conv/bytes", "conv.bytes", problem)
                           : conv_tactic(shape.gathers ? "simd.conv/gathered" : "simd.conv/direct",
                                         packs ? "conv.k16" : "conv", problem);
  if (packs) {
    const auto pack = conv.transposed ? pack_transposed_filters : pack_filters;
    tactic.weights = {pack(w.constant, conv.groups, of_bytes ? Packing::kQuads : Packing::kPanels)};
  }
  tactic.seconds = cpu.seconds({.cycles = cycles,
                                .weight_bytes = weight_bytes(problem),
                                .moved_bytes = moved_bytes(problem)});
  tactic.scratch_bytes =
      cpu.scratch_bytes(of_bytes ? kByteScratch : product_scratch(shape.gathers), cycles);
  return tactic;
}

Tactic depthwise(const Cpu& cpu, const Problem& problem, const ops::Conv& conv) {
  constexpr auto kName = "simd.conv/depthwise";
  const Strided& w = problem.inputs[1];
  const Strided& y = problem.outputs[0];
  if (!can_pack(w)) return decline(kName, "its weights are not constant");
  if (!is_dense_along(problem.inputs[0], 1)) return decline(kName, "needs channels-last float32");
  if (taps_of(conv) > kMaxWindowTaps) {
    return decline(kName, fmt::format("takes at most {} taps", kMaxWindowTaps));
  }
  const int64_t vectors = conv.groups / 8 + conv.groups % 8 / 4 + conv.groups % 4;
  const double cycles = usual_count(y) / usual(conv.groups) * taps_of(conv) *
                            (0.8 * static_cast<double>(vectors) + 1.5) +
                        epilogue_cycles(problem, 1);

  Tactic tactic = conv_tactic(kName, "depthwise.k16", problem);
  tactic.weights = {pack_filters(w.constant, 1)};
  tactic.seconds = cpu.seconds({.cycles = cycles, .moved_bytes = moved_bytes(problem)});
  tactic.scratch_bytes = cpu.scratch_bytes(kWindowScratch, cycles);
  return tactic;
}

bool is_depthwise(const Problem& problem) {
  const auto* conv = problem.op->as<ops::Conv>();
  return conv != nullptr && !conv->transposed && problem.inputs[0].shape[1] == conv->groups &&
         problem.outputs[0].shape[1] == conv->groups;
}

}  // namespace

void add_conv_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics) {
  const auto* conv = problem.op->as<ops::Conv>();
  if (conv == nullptr) return;
  tactics.push_back(direct(cpu, problem, *conv));
  if (is_depthwise(problem) && !is_byte(problem.inputs[0].type)) {
    tactics.push_back(depthwise(cpu, problem, *conv));
  }
}

}  // namespace tare::cpu
