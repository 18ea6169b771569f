// A first layer and the max pooling after it, as one operator, so that the largest tensor of many
// networks is never stored. The epilogue follows the pooling.
#pragma once

#include "engine/target.h"
#include "graph/graph.h"

namespace tare::cuda {

struct PooledConvAttributes {
  OpPtr conv;
  OpPtr pool;
};

struct PooledConv final : OpWith<PooledConvAttributes> {
  TARE_OP(PooledConv);
  TARE_OP_FLOPS;

  Shape convolved(std::span<const Shape> inputs) const;  // the shape between the two
};

// Wherever mma.stem can run it, and the convolution's epilogue keeps the order of its values.
void fuse_pooling(Graph& graph, const Target& target);

}  // namespace tare::cuda
