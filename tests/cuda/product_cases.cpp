// Convolutions and matrix products, in every arithmetic.
#include <cmath>

#include "cuda/cases.h"
#include "graph/ops/block_matmul.h"
#include "graph/ops/conv.h"

namespace tare::test {
namespace {

using enum DataType;
using enum Lying;
using Cases = std::vector<Case>;

// Gives the layer weights of this type, and the epilogue max(y * scale + bias + residual, -0.5).
void dress(Net& net, int channel_axis, DataType weights) {
  const Node layer = net.nodes.back();
  const Value y = net[layer.outputs[0]];
  if (const ConstantPtr drawn = net[layer.inputs[1]].constant) {
    const Array values = weights == kInt8 ? random_array(kInt8, drawn->dims(), 7) : drawn->read();
    net.nodes.back().inputs[1] = net.constant(values.converted(weights));
  }
  Dims per_channel(y.rank(), 1);
  per_channel[channel_axis] = y.shape[channel_axis].at_max();
  const bool is_fixed = y.shape[channel_axis].is_constant();
  Formula& f = net.nodes.back().epilogue;
  int sum = f.result();
  if (weights == kInt8) sum = f.apply(Fn::kMul, sum, f.real(1.0F / 1024));
  sum = f.apply(Fn::kAdd, sum, f.operand(0));
  sum = f.apply(Fn::kAdd, sum, f.operand(1, y.type));
  f.apply(Fn::kMax, sum, f.real(-0.5F));
  net.nodes.back().operands = {net.random(is_fixed ? per_channel : Dims(y.rank(), 1)),
                               net.random(Dims(y.rank(), 1))};
  if (is_constant(y.shape)) net.nodes.back().operands[1] = net.input(y.shape, y.type);
}

void add_convolutions(Cases& all) {
  struct Layer {
    const char* name;
    Dims x;
    int64_t channels;
    Window window;
    DataType weights = kFloat16;
  };
  const Layer layers[] = {
      {"3x3", {2, 64, 9, 11}, 136, {3, 1, 1}},
      {"1x1", {3, 24, 7, 5}, 144, {}},
      {"ragged", {1, 21, 8, 7}, 19, {3, 2, 1}},
      {"dilated_1d", {2, 40, 45}, 32, {5, 1, 4, 2}},
      {"3d", {1, 16, 4, 5, 6}, 40, {3, 1, 1}},
      {"unpadded", {1, 32, 9, 9}, 16, {2, 2}},
      {"grouped", {2, 48, 6, 6}, 36, {3, 1, 1, 1, 3}},
      {"depthwise", {2, 24, 9, 9}, 24, {3, 2, 1, 1, 24}},
      {"long_filter", {1, 8, 70}, 8, {41, 1, 20}},
      {"transposed_2x2", {2, 32, 5, 6}, 24, {2, 2, 0, 1, 1, true}},
      {"transposed_3x3", {1, 32, 5, 4}, 16, {3, 2, 1, 1, 2, true}},
      {"transposed_gaps", {1, 16, 4, 5}, 8, {2, 4, 1, 2, 1, true}},
      {"int8", {1, 72, 7, 7}, 48, {3, 1, 1}, kInt8},
      {"int8_transposed", {1, 24, 4, 4}, 16, {4, 2, 1, 1, 1, true}, kInt8},
      {"fp32", {2, 20, 9, 11}, 70, {3, 1, 1}, kFloat32},
  };
  for (const Layer& layer : layers) {
    all.push_back({std::string("conv_") + layer.name, kChannelsLast, [layer](Net& net) {
                     const DataType type = layer.weights == kFloat32 ? kFloat32 : kFloat16;
                     net.conv(net.input(to_shape(layer.x), type), layer.channels, layer.window);
                     net[net.nodes.back().outputs[0]].type = type;
                     dress(net, 1, layer.weights);
                   }});
  }
  all.push_back({"conv_planar", kRowMajor, [](Net& net) {
                   net.conv(net.input({2, 3, 17, 15}), 20, {7, 2, 3});
                   dress(net, 1, kFloat32);
                 }});
  for (const bool transposed : {false, true}) {
    all.push_back({transposed ? "conv_dynamic_transposed" : "conv_dynamic", kChannelsLast,
                   [transposed](Net& net) {
                     const Shape x = {net.symbol(1, 3), 16, net.symbol(3, 9), net.symbol(2, 12)};
                     net.conv(net.input(x, kFloat16), 32, {3, 2, 1, 1, 1, transposed});
                     dress(net, 1, kFloat16);
                   }});
  }
  all.push_back(
      {"conv_computed_weights", kRowMajor, [](Net& net) {
         net.op<ops::Conv>({{{3, 2, 1, -1, 2}}, 2}, {net.input({2, 6, 11}), net.input({4, 3, 3})});
       }});
}

void add_matrix_products(Cases& all) {
  const auto dense = [&](const char* name, const Dims& a, int64_t columns, DataType weights) {
    all.push_back({name, kPaddedRows, [=](Net& net) {
                     net.dense(net.input(to_shape(a), weights == kFloat32 ? kFloat32 : kFloat16),
                               columns);
                     dress(net, static_cast<int>(a.size()) - 1, weights);
                   }});
  };
  dense("matmul_deep", {2, 35, 1100}, 72, kFloat16);
  dense("matmul_large", {1100, 200}, 1100, kFloat16);
  dense("matmul_vector", {1, 520}, 50, kFloat16);
  dense("matmul_int8", {20, 600}, 70, kInt8);
  dense("matmul_fp32", {3, 260}, 33, kFloat32);
  for (const Lying lying : {kPaddedRows, kSecondTransposed}) {
    all.push_back(
        {lying == kPaddedRows ? "matmul_batched" : "matmul_transposed", lying, [](Net& net) {
           const Dim length = net.symbol(1, 43);
           net.matmul(net.input({2, 1, 19, length}, kFloat16),
                      net.input({1, 3, length, length + 5}, kFloat16));
         }});
  }
  all.push_back(
      {"matmul_batched_weights", kPaddedRows, [](Net& net) {
         net.matmul(net.input({2, 3, 5, 24}, kFloat16), net.random({2, 1, 24, 10}, 0.3F, kFloat16));
       }});
}

// Shapes that leave the usual ways of loading.
void add_odd_convolutions(Cases& all) {
  const auto add = [&](const char* name, Lying lying, const Dims& x, int64_t channels,
                       const Window& window, DataType type = kFloat16) {
    all.push_back({std::string("conv_") + name, lying, [=](Net& net) {
                     net[net.conv(net.input(to_shape(x), type), channels, window)].type = type;
                     dress(net, 1, type);
                   }});
  };
  add("groups_of_four", kChannelsLast, {1, 64, 6, 7}, 64, {3, 1, 1, 1, 16});
  add("odd_groups", kChannelsLast, {1, 18, 6, 7}, 15, {3, 1, 1, 1, 3});
  add("wide_groups", kChannelsLast, {1, 96, 6, 7}, 160, {3, 2, 1, 1, 2});
  add("long_grouped", kChannelsLast, {1, 48, 90}, 48, {70, 1, 35, 1, 2});
  add("planar_halves", kRowMajor, {2, 3, 5, 9, 8}, 20, {5, 2, 2});
  add("one_channel", kRowMajor, {2, 1, 200}, 136, {10, 5});
  add("planar_wide", kRowMajor, {1, 20, 7, 6}, 24, {3, 1, 1});
  add("transposed_overlapping", kChannelsLast, {2, 24, 5, 9}, 16, {4, 2, 1, 1, 1, true});
  add("transposed_far", kChannelsLast, {1, 16, 9}, 2, {80, 40, 50, 1, 1, true});
  add("transposed_dilated", kChannelsLast, {1, 16, 9}, 8, {5, 3, 2, 2, 1, true});
  add("transposed_unstrided", kChannelsLast, {1, 16, 6, 5}, 16, {3, 1, 1, 2, 1, true});
  add("transposed_narrow", kChannelsLast, {1, 16, 5, 4}, 16, {4, 2, 1, 1, 16, true});
  add("fp32_deep", kChannelsLast, {1, 160, 6, 5}, 40, {3, 1, 1}, kFloat32);
  add("fp32_sixteen", kChannelsLast, {1, 16, 9, 10}, 32, {3, 2, 1}, kFloat32);
  add("fp32_transposed", kChannelsLast, {1, 32, 5, 4}, 16, {2, 2, 0, 1, 1, true}, kFloat32);
  add("bf16", kChannelsLast, {1, 40, 9, 7}, 48, {3, 1, 1}, kBfloat16);
  const auto add_infinite = [&](const char* name, const Window& window, DataType type) {
    add(name, kChannelsLast, {2, 24, 5, 7}, 24, window, type);
    all.back().has_infinities = true;
  };
  add_infinite("infinite_groups", {3, 1, 1, 1, 6}, kFloat16);
  add_infinite("infinite_transposed_groups", {4, 2, 1, 1, 3, true}, kFloat32);
  add_infinite("infinite_fp32", {3, 2, 1}, kFloat32);
  for (const bool transposed : {false, true}) {
    all.push_back({transposed ? "conv_computed_transposed" : "conv_computed_halves", kChannelsLast,
                   [transposed](Net& net) {
                     net.op<ops::Conv>(
                         {{{3, 2, 1, 1, 1}, {2, 1, 1, 0, 1}}, 2, transposed},
                         {net.input({2, 32, 7, 6}, kFloat16), net.input({32, 16, 3, 2}, kFloat16)});
                   }});
  }
}

// Layers whose arithmetic is not that of their tensors.
void add_mixed_products(Cases& all) {
  const auto add = [&](const char* name, DataType x, DataType weights, DataType arithmetic) {
    all.push_back({name, kChannelsLast, [=](Net& net) {
                     net[net.conv(net.input({2, 36, 5, 7}, x), 48, {3, 1, 1})].type = x;
                     dress(net, 1, weights);
                     net.nodes.back().arithmetic = Arithmetic::of(arithmetic);
                   }});
  };
  add("conv_tf32", kFloat32, kFloat32, kTf32);
  add("conv_fp32_byte_weights", kFloat32, kInt8, kFloat32);
  add("conv_bf16_byte_weights", kBfloat16, kInt8, kBfloat16);
  for (const Lying lying : {kPaddedRows, kSecondTransposed}) {
    all.push_back({lying == kPaddedRows ? "matmul_fp32_batched" : "matmul_tf32_transposed", lying,
                   [lying](Net& net) {
                     net.matmul(net.input({2, 19, 45}), net.input({2, 45, 22}));
                     if (lying != kPaddedRows) net.nodes.back().arithmetic = Arithmetic::of(kTf32);
                   }});
  }
  // Each column has a size of its own, from near the least float to near the largest.
  all.push_back({"matmul_fp32_range", kPaddedRows, [](Net& net) {
                   const Array weights = random_array(kFloat32, {64, 16}, 3);
                   const Array undo(kFloat32, {1, 16});
                   for (int i = 0; i < weights.count(); ++i) {
                     weights.as<float>()[i] *= std::ldexp(1.0F, i % 16 * 14 - 100);
                     undo.as<float>()[i % 16] = std::ldexp(1.0F, 100 - i % 16 * 14);
                   }
                   net.matmul(net.input({20, 64}), net.constant(weights));
                   Node& node = net.nodes.back();
                   Formula& f = node.epilogue;
                   const int sum = f.result();
                   f.apply(Fn::kMul, sum, f.operand(0));
                   node.operands = {net.constant(undo)};
                 }});
}

// Gives the last layer an input and weights of a byte each. With an output of int32 it is the bare
// sums. Otherwise its scales are powers of two and its biases whole, so that every rounding is the
// reference's, however the formula is compiled.
void quantise(Net& net, int channel_axis, DataType x, DataType y) {
  const DataType weights = is_float(x) ? x : kInt8;
  const Node layer = net.nodes.back();
  const Shape shape = net[layer.outputs[0]].shape;
  const ValueId w = net.constant(random_array(weights, net[layer.inputs[1]].constant->dims(), 7));
  net[layer.inputs[0]].type = x;
  net[layer.outputs[0]].type = y;
  net.nodes.back().inputs[1] = w;
  net.nodes.back().arithmetic = {x, weights, is_float(x) ? kFloat32 : kInt32};
  if (y == kInt32) return;
  Dims per_channel(shape.size(), 1);
  per_channel[channel_axis] = shape[channel_axis].constant();
  const Array scales(kFloat32, per_channel);
  for (int i = 0; i < scales.count(); ++i)
    scales.as<float>()[i] = std::ldexp(1.0F, is_float(x) ? i % 3 : -10 - i % 3);
  Formula f;
  int sum = f.result();
  sum = f.apply(Fn::kMul, sum, f.operand(0));
  sum = f.apply(Fn::kAdd, sum, f.operand(1));
  sum = f.apply(Fn::kAdd, sum, f.cast(f.operand(2, y), kFloat32));
  if (size_of(y) == 1) f.quantise(sum, y);
  net.nodes.back().epilogue = f;
  net.nodes.back().operands = {
      net.constant(scales), net.constant(random_array(kInt32, per_channel, 9).converted(kFloat32)),
      net.input(shape, y)};
}

void add_quantised_products(Cases& all) {
  const auto conv = [&](const char* name, const Dims& dims, int64_t channels, const Window& window,
                        DataType x, DataType y) {
    all.push_back({name, dims[1] > 4 ? kChannelsLast : kToChannelsLast, [=](Net& net) {
                     net.conv(net.input(to_shape(dims)), channels, window);
                     quantise(net, 1, x, y);
                   }});
  };
  conv("bytes_3x3", {2, 64, 9, 7}, 96, {3, 1, 1}, kUint8, kUint8);
  conv("bytes_1x1", {3, 160, 7, 5}, 144, {}, kInt8, kInt8);
  conv("bytes_ragged", {1, 21, 8, 7}, 19, {3, 2, 1}, kInt8, kUint8);
  conv("bytes_to_halves", {1, 32, 8, 7}, 40, {3, 1, 1}, kUint8, kFloat16);
  conv("bytes_grouped", {1, 32, 6, 7}, 32, {3, 1, 1, 1, 4}, kUint8, kInt8);
  conv("bytes_depthwise", {1, 32, 6, 7}, 32, {3, 1, 1, 1, 32}, kUint8, kInt8);
  conv("bytes_wide_depthwise", {1, 16, 9, 9}, 16, {5, 2, 2, 1, 16}, kInt8, kInt32);
  all.push_back({"bytes_max_pool", kChannelsLast, [](Net& net) {
                   net.max_pool(net.input({2, 16, 6, 7}, kInt8), {2, 2, 1});
                 }});
  conv("bytes_transposed", {1, 48, 5, 4}, 32, {2, 2, 0, 1, 1, true}, kInt8, kInt8);
  conv("bytes_stem", {1, 3, 15, 17}, 32, {7, 2, 3}, kUint8, kInt32);
  const auto dense = [&](const char* name, const Dims& a, int64_t columns, DataType x, DataType y) {
    all.push_back({name, kPaddedRows, [=](Net& net) {
                     net.dense(net.input(to_shape(a)), columns);
                     quantise(net, 1, x, y);
                   }});
  };
  dense("bytes_exact_sums", {5, 4000}, 40, kUint8, kInt32);
  dense("fp8_to_halves", {70, 200}, 72, kFloat8, kFloat16);
  dense("fp8_to_fp8", {70, 32}, 64, kFloat8, kFloat8);
}

void add_blocked_products(Cases& all) {
  const auto add = [&](const char* name, int64_t most_rows, const Dims& w, int64_t block,
                       DataType x, DataType weights, std::optional<DataType> zeros) {
    all.push_back(
        {name, kRowMajor, [=](Net& net) {
           const Dims blocks = {ceil_div(w[0], block), w[1]};
           const Array values = random_array(kInt8, w, 5).converted(weights);
           for (int8_t& value : values.as<int8_t>())
             value = static_cast<int8_t>(value >> (8 - traits_of(weights).bits));
           std::vector<ValueId> inputs = {net.input({net.symbol(1, most_rows), w[0]}, x),
                                          net.constant(values), net.random(blocks, 0.05F, x)};
           if (zeros)
             inputs.push_back(net.constant(random_array(kInt32, blocks, 6).converted(*zeros)));
           net.op<ops::BlockMatMul>({block}, inputs);
           net.nodes.back().arithmetic = Arithmetic::of(x);
         }});
  };
  add("blocked_int4", 40, {1120, 40}, 32, kFloat16, kInt4, std::nullopt);
  add("blocked_int4_zeros", 3, {300, 37}, 128, kFloat32, kInt4, kInt8);
  add("blocked_int8", 20, {136, 40}, 16, kFloat16, kInt8, kFloat16);
  add("blocked_odd", 2, {45, 18}, 6, kFloat32, kInt4, kFloat32);
}

}  // namespace

void add_product_cases(std::vector<Case>& all) {
  for (const auto add : {add_convolutions, add_matrix_products, add_odd_convolutions,
                         add_mixed_products, add_quantised_products, add_blocked_products}) {
    add(all);
  }
}

}  // namespace tare::test
