// What each type of layer means, in tare's terms.
#pragma once

#include "nvinfer/translation.h"

namespace nvinfer1::detail::layers {

using Meaning = Tensors(const Site&);

// weighted_layers.cpp
Meaning convolution, deconvolution, pooling, fully_connected, matrix_multiply, scale, constant;
// arithmetic_layers.cpp
Meaning activation, parametric_relu, elementwise, unary, select, identity, cast, softmax, reduce,
    top_k, lrn, normalization;
// moving_layers.cpp
Meaning shape, concatenation, shuffle, slice, padding, resize, grid_sample, gather, one_hot;
// plugin_layer.cpp
Meaning plugin;

}  // namespace nvinfer1::detail::layers
