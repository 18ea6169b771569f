#include "cuda/ops/gemm/implicit_gemm.h"

#include <algorithm>
#include <utility>

#include "cuda/ops/gemm/resampled_conv.h"
#include "graph/ops/conv.h"
#include "graph/ops/pool.h"
#include "graph/ops/resize.h"

namespace tare::cuda {
namespace {

bool is_identity(const ops::Sliding& s) {
  return s.size == 1 && s.stride == 1 && s.pad_begin == 0 && s.pad_end == 0;
}

// Returns why not, or nothing.
std::string describe_conv(const ops::Conv& conv, ImplicitGemm& gemm) {
  if (conv.groups != 1) return "the channels are in groups";
  static_cast<Axes&>(gemm) = Axes::of(conv.axes);
  gemm.weight_in_axis = conv.transposed ? 0 : 1;
  gemm.weight_out_axis = conv.transposed ? 1 : 0;
  if (!conv.transposed) return {};
  for (const Axis a : {kW, kH, kD}) {
    const ops::Sliding sliding = std::exchange(gemm.window[a], {});
    if (sliding.size == sliding.stride && sliding.reach() == sliding.size &&
        sliding.pad_begin == 0 && sliding.pad_end.lowest() >= 0) {
      gemm.cell[a] = sliding.size;
    } else {
      return "its transposed taps overlap, or leave gaps";
    }
  }
  return {};
}

// Of the kinds that fuse_resampling() lets through.
void describe_resampling(const Op& op, ImplicitGemm& gemm) {
  for (const Axis a : {kW, kH, kD}) {
    if (const auto* pool = op.as<ops::Pool>()) {
      gemm.pool[a] = Axes::of(pool->axes).window[a].size;
    } else if (gemm.axis[a] >= 0) {
      const ops::Sampling& sampling = op.as<ops::Resize>()->axes[gemm.axis[a]];
      gemm.copies[a] = sampling.unit.constant() / sampling.step.constant();
      gemm.copies_skipped[a] = floor_div(sampling.start, sampling.step);
    }
  }
}

std::string describe_product(const Problem& problem, ImplicitGemm& gemm) {
  const int rank = problem.outputs[0].rank();
  if (rank > kAxes) return "it has more than five axes";
  for (int axis = 0; axis < rank - 2; ++axis) {
    if (problem.inputs[1].shape[axis] != 1) return "the right side has a batch";
  }
  for (int a = 0; a < kAxes; ++a) gemm.axis[a] = std::max(rank - 1 - a, -1);
  gemm.weight_in_axis = rank - 2;
  gemm.weight_out_axis = rank - 1;
  return {};
}

}  // namespace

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

bool ImplicitGemm::is_pointwise() const {
  return std::all_of(window.begin(), window.end(), is_identity);
}

Grid ImplicitGemm::grid(const Strided& tensor) const {
  Grid result;
  for (int a = 0; a < kAxes; ++a) {
    result.sizes[a] = axis[a] < 0 ? 1 : tensor.shape[axis[a]];
    // The stride of a lone position means nothing, but a tensor map wants a multiple of 16.
    result.strides[a] = result.sizes[a] == 1 ? 16 : tensor.strides[axis[a]] * size_of(tensor.type);
  }
  return result;
}

std::optional<ImplicitGemm> as_implicit_gemm(const Problem& problem, std::string& why) {
  const ConstantPtr& weights = problem.inputs[1].constant;
  if (weights == nullptr) {
    why = "the weights are not constant";
    return std::nullopt;
  }
  ImplicitGemm gemm;
  const auto* conv = without_resampling(problem.op).as<ops::Conv>();
  why = conv != nullptr ? describe_conv(*conv, gemm) : describe_product(problem, gemm);
  if (!why.empty()) return std::nullopt;
  gemm.byte_weights = weights->type() == DataType::kInt8;
  gemm.in_channels = weights->dims()[gemm.weight_in_axis];
  gemm.out_channels = weights->dims()[gemm.weight_out_axis];
  if (gemm.in_channels == 0 || gemm.out_channels == 0) {
    why = "it has no channels";
    return std::nullopt;
  }
  const Grid output = gemm.grid(problem.outputs[0]);
  if (const auto* fused = problem.op->as<ResampledConv>()) {
    describe_resampling(*fused->resampling, gemm);
  }
  for (int a = 0; a < kAxes; ++a) {
    gemm.extent[a] = ceil_div(output.sizes[a] * gemm.pool[a] + gemm.copies_skipped[a],
                              gemm.cell[a] * gemm.copies[a]);
  }
  return gemm;
}

}  // namespace tare::cuda
