// What each type of layer means, in tare's terms.
#pragma once

#include "nvinfer/network/translation.h"

namespace nvinfer1::detail::layers {

using Meaning = Tensors(const Site&);

// weighted.cpp
Meaning convolution, deconvolution, pooling, fully_connected, matrix_multiply, einsum, scale,
    constant;
// arithmetic.cpp
Meaning activation, parametric_relu, elementwise, unary, select, identity, cast, softmax, reduce,
    top_k, lrn, normalization, quantize, dequantize;
// moving.cpp
Meaning shape, concatenation, shuffle, slice, padding, resize, grid_sample, gather, scatter,
    one_hot, reverse_sequence, fill;
// selecting.cpp
Meaning non_zero, nms;
// control.cpp
Meaning loop_input, loop_output, conditional_output;
// recurrent.cpp and plugin.cpp
Meaning recurrent, plugin;

}  // namespace nvinfer1::detail::layers
