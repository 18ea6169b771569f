#include "cuda/ops/axes.h"

namespace tare::cuda {

Axes Axes::of(std::span<const ops::Sliding> spatial) {
  Axes axes = {.axis = {1, -1, -1, -1, 0}};
  const auto count = std::ssize(spatial);
  for (int i = 0; i < count; ++i) {
    axes.axis[kW + i] = count + 1 - i;
    axes.window[kW + i] = spatial[count - 1 - i];
  }
  return axes;
}

Dim Axes::tiles(const TensorType& tensor, int64_t wide, int64_t high) const {
  return ceil_div(size(tensor, kW), wide) * ceil_div(size(tensor, kH), high) * size(tensor, kD) *
         size(tensor, kN);
}

void Axes::describe(KernelSource& source) const {
  Dims filter;
  Dims stride;
  Dims dilation;
  Shape pads;
  for (const ops::Sliding& sliding : window) {
    filter.push_back(sliding.size);
    stride.push_back(sliding.stride);
    dilation.push_back(sliding.dilation);
    pads.push_back(sliding.pad_begin);
  }
  source.constants("kAxis", axis);
  source.constants("kFilter", filter);
  source.constants("kStride", stride);
  source.constants("kDilation", dilation);
  source.dims("pad", pads);
}

}  // namespace tare::cuda
