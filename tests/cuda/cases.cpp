#include "cuda/cases.h"

#include <algorithm>

#include "base/failure.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/gather.h"
#include "graph/ops/grid_sample.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/resize.h"
#include "graph/ops/scan.h"
#include "graph/ops/scatter.h"
#include "graph/ops/suppress.h"
#include "graph/ops/top_k.h"
#include "passes/each.h"
#include "plan/lower/strides.h"

namespace tare::test {
namespace {

using enum DataType;
using enum Lying;
using Cases = std::vector<Case>;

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
    add("grid_sample", [lying](Net& net, ValueId x) {
      const bool packed = lying != kRowMajor;
      net.op<ops::GridSample>({packed, !packed}, {x, net.random({2, 5, 3, 2}, 1.3F)});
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
  add("scan_long", kRowMajor, {2, 700}, kInt32, make_op<ops::Scan>({1}));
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
  passes::set_arithmetic(net);
  return net;
}

Problem Case::problem(const Net& net) const {
  const Node& node = net.nodes[0];
  Problem problem = {.op = node.op, .epilogue = node.epilogue, .arithmetic = node.arithmetic};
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
    for (const auto add : {add_product_cases, add_elementwise, add_maps, add_ordered,
                           add_attention_cases, add_line_cases, add_recurrent_cases}) {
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
