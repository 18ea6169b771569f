// What the first layer's kernel can take in.
#pragma once

#include "engine/target.h"
#include "graph/constant.h"
#include "graph/ops/conv.h"
#include "graph/ops/pool.h"

namespace tare::cuda {

bool stem_can_pool(const ops::Conv& conv, const ops::Pool& pool, const ConstantPtr& weights,
                   const Target& target);

}  // namespace tare::cuda
