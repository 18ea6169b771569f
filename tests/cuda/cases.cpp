#include "cuda/cases.h"

#include <algorithm>

#include "base/failure.h"
#include "graph/ops/conv.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/gather.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/resize.h"
#include "graph/ops/scan.h"
#include "graph/ops/scatter.h"
#include "graph/ops/suppress.h"
#include "graph/ops/top_k.h"
#include "plan/lower/strides.h"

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

void add_elementwise(Cases& all) {
  const auto copy = [&](const char* name, Lying lying, const Dims& dims, DataType from,
                        DataType to) {
    all.push_back({name, lying, [=](Net& net) { net.cast(net.input(to_shape(dims), from), to); }});
  };
  copy("copy_to_channels_last", kToChannelsLast, {2, 21, 7, 9}, kFloat32, kFloat16);
  copy("copy_three_channels", kToChannelsLast, {1, 3, 9, 9}, kUint8, kFloat16);
  copy("copy_to_planes", kFromChannelsLast, {2, 40, 6, 7}, kFloat16, kFloat32);
  copy("copy_scalar", kRowMajor, {}, kInt64, kInt32);
  all.push_back({"elementwise_broadcast", kRowMajor, [](Net& net) {
                   const Dim n = net.symbol(1, 9);
                   net.apply(Fn::kSelect, {net.input({n, 1, 1}, kBool), net.input({n, 5, 12}),
                                           net.random({1, 1, 12})});
                 }});
  all.push_back({"elementwise_ragged", kRowMajor, [](Net& net) {
                   net.apply(Fn::kSin, {net.input({3, 5, 67}, kFloat16)});
                 }});
  all.push_back(
      {"elementwise_positions", kChannelsLast, [](Net& net) {
         Formula f;
         const Dim n = net.symbol(1, 3);
         const int channel = f.position(1, n);
         const int row = f.position(2);
         const int product = f.apply(Fn::kMul, channel, row);
         f.apply(Fn::kAdd, product, f.operand(0, kInt32));
         net.node(make_op<ops::Elementwise>({{n, 5, 7}}), {}, f, {net.input({n, 1, 1}, kInt32)});
       }});
}

void add_maps(Cases& all) {
  for (const Lying lying : {kRowMajor, kChannelsLast}) {
    const auto add = [&](const std::string& name, std::function<void(Net&, ValueId)> define) {
      all.push_back({name + (lying == kRowMajor ? "_planar" : "_packed"), lying, [=](Net& net) {
                       define(net, net.input({2, 16, net.symbol(3, 7), 9},
                                             lying == kRowMajor ? kFloat32 : kFloat16));
                     }});
    };
    add("max_pool", [](Net& net, ValueId x) { net.max_pool(x, {3, 2, 1}); });
    add("depthwise_7x7", [](Net& net, ValueId x) { net.conv(x, 16, {7, 1, 3, 1, 16}); });
    add("depthwise_sparse", [](Net& net, ValueId x) { net.conv(x, 16, {5, 2, 4, 2, 16}); });
    add("average_pool", [](Net& net, ValueId x) {
      net.op<ops::Pool>(
          {ops::Pool::Kind::kAverage, {{3, 2, 1, 1, 2}, {2, 1, 2, 1, 1}}, {1, 0}, {1, 0}}, {x});
    });
    add("resize_nearest", [](Net& net, ValueId x) { net.upsample(x, 2); });
    add("resize_linear", [](Net& net, ValueId x) { net.upsample(x, 3, true); });
    add("resize_cubic", [](Net& net, ValueId x) {
      net.op<ops::Resize>(
          {ops::Resize::Mode::kCubic, {{2}, {16}, {9, 5, -12, 7}, {4, 9, 2, 4}}, -0.5F, true}, {x});
    });
    for (const int mode : {0, 1, 2, 3}) {
      add(fmt::format("pad_{}", mode), [mode](Net& net, ValueId x) {
        net.op<ops::Pad>({static_cast<ops::Pad::Mode>(mode), {0, 0, 8, 1}, {1, 0, 0, 3}, 2.5}, {x});
      });
    }
    add("gather", [](Net& net, ValueId x) {
      net.op<ops::Gather>({0}, {x, net.constant(Array::of({2, 2}, Dims{1, -2, 7, -1}))});
    });
    add("gather_elements", [](Net& net, ValueId x) {
      net.op<ops::Gather>({3, true}, {x, net.input({2, 4, 3, 11}, kInt32)});
    });
  }
}

void add_ordered(Cases& all) {
  const auto add = [&](const char* name, Lying lying, const Dims& dims, DataType type,
                       const OpPtr& op) { all.push_back(one_input(name, lying, dims, type, op)); };
  add("scan_sum", kRowMajor, {3, 21, 2}, kInt64, make_op<ops::Scan>({1}));
  add("top_k_ties", kRowMajor, {2, 150}, kInt32, make_op<ops::TopK>({1, 40}));
  add("top_k_smallest", kRowMajor, {9, 3}, kFloat32, make_op<ops::TopK>({0, 9, false}));
  add("top_k_long", kRowMajor, {2, 8400}, kFloat16, make_op<ops::TopK>({1, 30}));
  add("top_k_in_rounds", kRowMajor, {26000, 1}, kFloat32, make_op<ops::TopK>({0, 9, false}));
  all.push_back({"top_k_dynamic", kRowMajor, [](Net& net) {
                   const Dim length = net.symbol(1, 200);
                   net.op<ops::TopK>({1, min(length, 70)}, {net.input({2, length}, kFloat16)});
                 }});
  for (const int reduction : {0, 1, 3}) {
    all.push_back({fmt::format("scatter_{}", reduction), kRowMajor, [reduction](Net& net) {
                     net.op<ops::Scatter>(
                         {1, static_cast<ops::Scatter::Reduction>(reduction)},
                         {net.input({3, 70}), net.input({2, 90}, kInt8), net.input({2, 90})});
                   }});
  }
  all.push_back({"suppress", kRowMajor, [](Net& net) {
                   const Dim boxes = net.symbol(1, 300);
                   net.op<ops::Suppress>({60, 0.2F, 0.1F},
                                         {net.input({2, boxes, 4}), net.input({2, 2, boxes})});
                 }});
}

plan::Format format_of(Lying lying, int rank, int view, bool is_output) {
  if (lying == kGroupsLast) return {{0, 3, 4, 1, 2}};
  const bool packed = lying == kChannelsLast || (lying == kToChannelsLast && is_output) ||
                      (lying == kFromChannelsLast && !is_output);
  if (packed && rank > 2) return {channels_last(rank), 16};
  plan::Format format = {row_major(rank),
                         lying == kPaddedRows || lying == kSecondTransposed ? 16 : 1};
  if (lying == kSecondTransposed && view == 1)
    std::swap(format.order[rank - 2], format.order.back());
  return format;
}

}  // namespace

Case one_input(std::string name, Lying lying, const Dims& dims, DataType type, const OpPtr& op) {
  return {std::move(name), lying,
          [=](Net& net) { net.node(op, {net.input(to_shape(dims), type)}); }};
}

Net Case::net() const {
  Net net;
  define(net);
  ensure(net.nodes.size() == 1, "a case is one node");
  for (const ValueId output : net.nodes[0].outputs) net.output(output);
  return net;
}

Problem Case::problem(const Net& net) const {
  const Node& node = net.nodes[0];
  Problem problem = {node.op, node.epilogue};
  int view = 0;
  const auto lay = [&](const std::vector<ValueId>& ids, std::vector<Strided>& to) {
    for (const ValueId id : ids) {
      const Value& value = net[id];
      const plan::Format format = format_of(value.constant ? kRowMajor : lying, value.rank(),
                                            view++, &to == &problem.outputs);
      Strided tensor = {value, plan::lay_out(value, format).strides, 16, value.constant};
      for (int axis = 0; axis < tensor.rank() && &to == &problem.operands; ++axis) {
        if (tensor.shape[axis] == 1) tensor.strides[axis] = 0;
      }
      to.push_back(std::move(tensor));
    }
  };
  lay(node.inputs, problem.inputs);
  lay(node.operands, problem.operands);
  lay(node.outputs, problem.outputs);
  return problem;
}

const std::vector<Case>& cases() {
  static const Cases all = [] {
    Cases list;
    for (const auto add : {add_convolutions, add_matrix_products, add_elementwise, add_maps,
                           add_ordered, add_attention_cases, add_line_cases}) {
      add(list);
    }
    return list;
  }();
  return all;
}

const Case& find_case(std::string_view name) {
  const auto found = std::find_if(cases().begin(), cases().end(),
                                  [&](const Case& one) { return one.name == name; });
  ensure(found != cases().end(), "the case exists");
  return *found;
}

}  // namespace tare::test
