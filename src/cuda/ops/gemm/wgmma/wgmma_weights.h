// Weights as wgmma_conv.cu reads them: [slice of input channels][tap][column][channel], fp16 or
// int8, with each row swizzled as in shared memory, so that a stage is one plain copy.
#pragma once

#include "cuda/ops/gemm/wgmma/wgmma_layer.h"

namespace tare::cuda {

PackedWeight pack_for_wgmma(const Problem& problem, const WgmmaLayer& layer);

}  // namespace tare::cuda
