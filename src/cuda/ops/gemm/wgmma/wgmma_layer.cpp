#include "cuda/ops/gemm/wgmma/wgmma_layer.h"

#include <algorithm>

namespace tare::cuda {
namespace {

// The bytes of the shortest row that holds one multiply's operands.
int least_row_bytes(const Multiplier& multiplier) { return multiplier.splits ? 64 : 32; }

std::string why_no_layer(const Problem& problem, const WgmmaLayer& layer) {
  const Product& product = layer.product;
  const Strided& weights = problem.inputs[1];
  if (weights.type != layer.multiplier.b() && !layer.byte_weights) {
    return fmt::format("the weights are not {}", name_of(layer.multiplier.b()));
  }
  if (layer.in_channels == 0 || layer.out_channels == 0) return "it has no channels";
  if (product.filter.empty() && weights.rank() > kAxes) return "it has more than five axes";
  if (product.filter.empty() && element_count(product.parts) != 1)
    return "the right side has a batch";
  if (!product.has_even_phases()) return "its stride does not divide its transposed filter";
  if (product.phases() > 1 && layer.out_channels % 2 != 0) {
    return "it is transposed, with an odd number of channels";
  }
  if (product.groups > 1 &&
      (product.transposed || product.columns.constant() % 16 != 0 ||
       layer.in_channels * layer.element_bytes % least_row_bytes(layer.multiplier) != 0)) {
    return "its groups are transposed, or not aligned";
  }
  return layer.rows().highest() >= INT32_MAX / 2 ? "it has too many rows" : "";
}

}  // namespace

Grid::Grid(const Axes& axes, const Strided& tensor) {
  for (int a = 0; a < kAxes; ++a) {
    sizes[a] = axes.size(tensor, static_cast<Axis>(a));
    // The stride of a lone position means nothing, but a tensor map wants a multiple of 16.
    strides[a] = sizes[a] == 1 ? 16 : tensor.strides[axes.axis[a]] * size_of(tensor.type);
  }
}

std::optional<Grid> Grid::as_line() const {
  Grid line = *this;
  for (const Axis a : {kH, kD, kN}) {
    if (sizes[a] == 1) continue;
    if (line.sizes[kW] == 1) line.strides[kW] = strides[a];
    if (strides[a] != line.strides[kW] * line.sizes[kW]) return std::nullopt;
    line.sizes[kW] *= sizes[a];
    line.sizes[a] = 1;
  }
  return line;
}

int WgmmaLayer::slice_channels() const {
  const int64_t bytes = in_channels * element_bytes;
  int64_t row = bytes < 512 && round_up(bytes, 64) < round_up(bytes, 128) ? 64 : 128;
  if (bytes <= 32) row = least_row_bytes(multiplier);
  if (product.groups > 1) row = std::min<int64_t>(bytes & -bytes, 128);  // and not the next group's
  return static_cast<int>(row / element_bytes);
}

std::optional<WgmmaLayer> as_wgmma_layer(const Problem& problem, const Product& product,
                                         const Gpu& gpu, std::string& why) {
  const ConstantPtr& weights = problem.inputs[1].constant;
  const std::optional<Multiplier> multiplier =
      multiplier_for(Atom::Scope::kWarpgroup, problem.arithmetic, product.whole_depth(), gpu);
  if (!multiplier || !weights) {
    why = weights ? why_no_atom(problem.arithmetic, product.whole_depth())
                  : "the weights are not constant";
    return std::nullopt;
  }
  WgmmaLayer layer = {
      .product = product,
      .multiplier = *multiplier,
      .in_channels = product.channels.at_max(),
      .out_channels = weights->dims()[product.b_column_axis],
      .element_bytes = static_cast<int>(size_of(multiplier->a())),
      .result_bytes = static_cast<int>(size_of(problem.outputs[0].type)),
      .byte_weights = weights->type() == DataType::kInt8 && multiplier->b() == DataType::kFloat16};
  why = why_no_layer(problem, layer);
  return why.empty() ? std::optional(std::move(layer)) : std::nullopt;
}

}  // namespace tare::cuda
