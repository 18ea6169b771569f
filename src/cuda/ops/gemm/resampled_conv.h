// A convolution and the max pooling or upsampling after it, as one operator, so that the tensor
// between them is never stored. The epilogue follows both.
#pragma once

#include "plan/lower/backend.h"

namespace tare::cuda {

struct ResampledConvAttributes {
  OpPtr conv;
  OpPtr resampling;  // a Pool or a Resize
};

struct ResampledConv final : OpWith<ResampledConvAttributes> {
  TARE_OP(ResampledConv);
  TARE_OP_FLOPS;

  Shape convolved(std::span<const Shape> inputs) const;  // the shape between the two
};

// The convolution of a ResampledConv, and any other operator itself.
const Op& without_resampling(const OpPtr& op);

// Wherever mma.stem, or wgmma.conv if it is allowed, can run the pair and gains by it.
void fuse_resampling(Graph& graph, const Target& target, bool with_wgmma);

}  // namespace tare::cuda
