// What the first layer's kernel can take in.
#pragma once

#include "engine/target.h"
#include "graph/arithmetic.h"
#include "graph/constant.h"
#include "graph/ops/conv.h"
#include "graph/ops/pool.h"

namespace tare::cuda {

// Empty if it can run this convolution.
std::string why_no_stem(const ops::Conv& conv, const ConstantPtr& weights, Arithmetic arithmetic,
                        const Target& target);

bool stem_can_pool(const ops::Conv& conv, const ops::Pool& pool, const ConstantPtr& weights,
                   Arithmetic arithmetic, const Target& target);

}  // namespace tare::cuda
