// The parts of the operator table, a file each.
#pragma once

#include "import/layer.h"

namespace tare::lower {

Family activation_family();
Family arithmetic_family();
Family attention_family();
Family convolution_family();
Family indexing_family();
Family layout_family();
Family matrix_family();
Family normalization_family();
Family quantization_family();
Family recurrent_family();
Family reduction_family();
Family resize_family();
Family sampling_family();
Family selection_family();
Family sequence_family();
Family shape_family();
Family signal_family();
Family random_family();
Family loss_family();

// In import/extensions: what is no part of ONNX's operator set.
Family retired_family();
Family microsoft_attention_family();
Family microsoft_fusion_family();
Family tensorrt_family();

}  // namespace tare::lower
