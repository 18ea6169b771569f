#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "graph/ops/gather.h"
#include "graph/ops/pad.h"
#include "graph/ops/reduce.h"
#include "passes/after.h"

namespace tare::test {
namespace {

using enum DataType;
using enum Fn;
using Names = std::vector<std::string>;

constexpr Window kSame = {.size = 3, .pad = 1};

ValueId batch_norm(Net& n, ValueId x) { return n.bias(n.scale(x)); }

TEST(Fusion, LeavesOneBiasThenTheResidualAndActivation) {
  Net n;
  const ValueId x = n.input({n.symbol(1, 2), 4, 6, 6});
  const ValueId main = batch_norm(n, n.bias(n.conv(x, 8, kSame)));
  const ValueId skip = batch_norm(n, n.conv(x, 8));  // later than the layer that it is added to
  n.output(n.relu(n.apply(kAdd, {main, skip})));
  const Graph graph = after_passes(n);
  ASSERT_EQ(steps_of(graph), "Conv Conv");
  EXPECT_EQ(step(graph, 0).epilogue.text(), "(y + x0)");
  EXPECT_EQ(step(graph, 1).epilogue.text(), "max((x1 + (y + x0)), 0)");
  EXPECT_EQ(step(graph, 0).sources, (Names{"Conv0", "add1", "mul2", "add3"}));
  EXPECT_EQ(graph[step(graph, 0).inputs[1]].name, "w1");
  EXPECT_EQ(graph[step(graph, 1).outputs[0]].name, "y0");
}

TEST(Fusion, FoldsScalesIntoEveryKindOfWeights) {
  for (const Window& window :
       {kSame, Window{.groups = 2}, Window{2, 2, 0, 1, 1, true}, Window{3, 2, 1, 1, 2, true}}) {
    Net n;
    const ValueId y = n.scalar(kDiv, n.bias(n.conv(n.input({1, 64, 3, 3}), 72, window)), 3);
    n.output(n.scale(n.apply(kSub, {n.random({72, 1, 1}), y})));
    EXPECT_EQ(step(after_passes(n), 0).epilogue.text(), "(y + x0)");
  }
}

TEST(Fusion, StoresSharedWeightsOnce) {
  Net n;
  const ValueId w = n.random({8, 8});
  n.output(n.scale(n.matmul(n.scale(n.matmul(n.input({2, 8}), w)), w)));
  const Graph graph = after_passes(n);
  EXPECT_EQ(step(graph, 0).inputs[1], step(graph, 1).inputs[1]);
}

TEST(Fusion, TakesInActivationsThatReadTheirInputTwice) {
  Net n;
  const ValueId y = n.bias(n.dense(n.input({2, n.symbol(1, 3), 8}), 6), -1);
  n.output(n.apply(kMul, {y, n.apply(kSigmoid, {y})}));
  const Graph graph = after_passes(n);
  ASSERT_EQ(steps_of(graph), "MatMul");
  EXPECT_EQ(graph[step(graph, 0).outputs[0]].rank(), 2);
}

TEST(Fusion, KeepsWhatOthersRead) {
  Net n;
  const ValueId y = n.conv(n.input({1, 2, 3}), 2);
  n.output(y);
  n.output(n.relu(y));
  n.softmax(y, 1);
  EXPECT_EQ(steps_after(n), "Conv Elementwise");
}

TEST(Fusion, StopsAtTheLimitsOfAFormula) {
  Net n;
  ValueId x = n.input({5});
  for (int i = 0; i < 12; ++i) x = n.apply(kAdd, {x, n.input({5})});
  for (int i = 0; i < 100; ++i) x = n.apply(kSin, {x});
  n.output(x);
  const Graph graph = after_passes(n);
  EXPECT_EQ(graph.nodes.size(), 3);
  for (const Node& node : graph.nodes)
    node.epilogue.validate(static_cast<int>(node.operands.size()), 1);
}

TEST(Fusion, ComputesTheSameThingOnce) {
  Net n;
  const ValueId x = n.input({4, 5});
  n.output(n.apply(kAdd, {n.softmax(x, 1), n.softmax(x, 1)}));
  n.output(n.softmax(x, 0));
  EXPECT_EQ(steps_after(n), "Softmax Softmax");
}

ValueId padded(Net& n, ValueId x, const Shape& amounts, double value = 0) {
  return n.op<ops::Pad>({.before = amounts, .after = amounts, .value = value}, {x});
}

TEST(Views, OfAChannelsLastModelCancel) {
  Net n;
  const auto first = [&](ValueId x) { return n.transpose(x, {0, 3, 1, 2}); };
  const auto last = [&](ValueId x) { return n.transpose(x, {0, 2, 3, 1}); };
  const ValueId x = n.relu(n.bias(last(n.conv(first(n.input({2, 7, 6, 3})), 4)), 3));
  const ValueId y = last(n.conv(first(padded(n, x, {0, 1, 1, 0})), 4, {.size = 3}));
  const ValueId z = n.relu(n.apply(kAdd, {n.bias(n.scale(y, 3), 3), x}));
  n.output(n.max_pool(first(padded(n, z, {0, 1, 1, 0})), {.size = 3, .stride = 2}));
  const Graph graph = after_passes(n);
  EXPECT_EQ(steps_of(graph), "Conv Conv Pool");
  EXPECT_EQ(graph.nodes.size(), 4);
}

TEST(Views, ThatMergeAxesAndSplitThemAgainCancel) {
  Net n;
  const ValueId merged = n.reshape(n.input({5, 2, 12}), {5, 6, 4});
  n.output(n.softmax(n.reshape(n.transpose(merged, {1, 0, 2}), {2, 3, 5, 4}), 3));
  const Graph graph = after_passes(n);
  ASSERT_EQ(graph.nodes.size(), 3);
  EXPECT_EQ(graph[graph.nodes[0].outputs[0]].shape, (Shape{5, 2, 3, 4}));
}

TEST(Padding, IsFoldedOnlyWhereTheResultIsTheSame) {
  const auto steps = [](const Shape& amounts, double value,
                        ValueId (Net::*pool)(ValueId, const Window&)) {
    Net n;
    n.output((n.*pool)(padded(n, n.input({1, 2, 5, 5}), amounts, value), {.size = 3, .pad = 1}));
    return steps_after(n);
  };
  EXPECT_EQ(steps({0, 0, 1, 2}, 0, &Net::average_pool), "Pool");
  EXPECT_EQ(steps({0, 0, 1, 2}, 1, &Net::average_pool), "Pad Pool");
  EXPECT_EQ(steps({0, 1, 1, 2}, 0, &Net::average_pool), "Pad Pool");
  EXPECT_EQ(steps({0, 0, 1, 1}, -INFINITY, &Net::max_pool), "Pool");
  EXPECT_EQ(steps({0, 0, 1, 1}, 0, &Net::max_pool), "Pad Pool");
}

TEST(Precision, NarrowsWhatIsInsideAndLeavesThePorts) {
  Net n;
  const ValueId x = n.input({1, 4, 6, 6});
  const ValueId y = n.relu(n.bias(n.conv(x, 8, kSame)));
  n.output(n.reshape(n.conv(n.concat({y, x}, 1), 2), {72}));
  const Graph graph = after_passes(n, {.precision = kFloat16}, kFp16Tolerance);
  ASSERT_EQ(steps_of(graph), "Conv Elementwise Concat Conv");
  const Node& conv = step(graph, 0);
  EXPECT_EQ(graph[conv.inputs[0]].type, kFloat32);
  EXPECT_EQ(graph[conv.inputs[1]].constant->type(), kFloat16);
  EXPECT_EQ(graph[conv.operands[0]].type, kFloat32);
  EXPECT_EQ(graph[conv.outputs[0]].type, kFloat16);
  EXPECT_EQ(graph[step(graph, 3).outputs[0]].type, kFloat32);

  const Graph kept =
      after_passes(n, {.precision = kFloat16, .keep_fp32 = {"max*"}}, kFp16Tolerance);
  EXPECT_EQ(kept[step(kept, 0).inputs[1]].type, kFloat32);
  EXPECT_EQ(kept[step(kept, 0).outputs[0]].type, kFloat32);
  EXPECT_NE(failure_of([&] { after_passes(n, {.keep_fp32 = {"relu"}}); }).find("'relu' matches no"),
            std::string::npos);
}

TEST(Precision, KeepsSquaresSumsAndPositionsWide) {
  Net n;
  const ValueId x = n.scalar(kMul, n.input({1, 3000}), 1000);
  const ValueId sum = n.op<ops::Reduce>({.axes = {1}}, {n.apply(kMul, {x, x})});
  n.output(n.apply(kDiv, {x, n.apply(kSqrt, {sum})}));
  const ValueId large = n.cast(n.scalar(kAdd, n.input({4}, kInt32), 4097), kFloat32);
  n.output(n.cast(large, kInt64));
  n.output(n.apply(kSin, {large}));
  after_passes(n, {.precision = kFloat16}, kFp16Tolerance);
}

TEST(Precision, WidensAHalfModelButNotItsWeights) {
  Net n;
  const ValueId w = n.random({8, 8}, 0.5F, kFloat16);
  n.output(n.matmul(n.matmul(n.input({2, 8}, kFloat16), w), w));
  const Graph graph = after_passes(n, {.precision = kFloat32}, kFp16Tolerance);
  EXPECT_EQ(graph[step(graph, 0).outputs[0]].type, kFloat32);
  EXPECT_EQ(graph[step(graph, 0).inputs[1]].type, kFloat16);
  EXPECT_EQ(graph[step(graph, 1).outputs[0]].type, kFloat16);
}

TEST(Precision, ChangesThePortsThatAreNamed) {
  Net n;
  const ValueId y = n.dense(n.input({2, 8}), 4);
  n.output(y);
  n.output(y);
  n.output(n.scalar(kAdd, n.input({3}, kInt64), 1));
  const PassOptions options{
      .io_types = {{"x0", kFloat16}, {"x1", kUint8}, {"y1", kFloat16}, {"y2", kFloat32}}};
  const Graph graph = after_passes(n, options, kFp16Tolerance);
  EXPECT_EQ(graph[graph.outputs[0].value].type, kFloat32);
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Graph::Port& port : *ports) {
      if (port.name == "y0") continue;
      EXPECT_EQ(graph[port.value].type, options.io_types.at(port.name)) << port.name;
    }
  }
  EXPECT_NE(failure_of([&] {
              after_passes(n, {.io_types = {{"z", kInt8}}});
            }).find("'x0', 'x1'"),
            std::string::npos);
}

TEST(Weights, BecomeInt8WithAScaleForEachChannel) {
  Net n;
  const ValueId rows =
      n.op<ops::Gather>({}, {n.scale(n.random({130, 64}), 0), n.input({1, 5}, kInt64)});
  const ValueId y = n.relu(n.bias(n.dense(rows, 32), -1));
  n.output(batch_norm(
      n, n.conv(n.transpose(y, {0, 2, 1}), 8, {.size = 2, .groups = 2, .transposed = true})));
  const Graph graph = after_passes(n, {.weight_type = kInt8}, 0.05);
  ASSERT_EQ(steps_of(graph), "Gather Gather MatMul Conv");
  EXPECT_EQ(graph[step(graph, 1).inputs[0]].type, kInt8);
  EXPECT_EQ(graph[step(graph, 2).inputs[1]].type, kInt8);
  EXPECT_EQ(graph[step(graph, 3).inputs[1]].type, kInt8);
  EXPECT_EQ(step(graph, 2).epilogue.text(), "max(((y * x0) + x1), 0)");
  const Graph kept = after_passes(n, {.keep_fp32 = {"MatMul*"}, .weight_type = kInt8}, 0.05);
  EXPECT_EQ(kept[step(kept, 2).inputs[1]].type, kFloat32);
  const Graph halves = after_passes(n, {.weight_type = kFloat16}, kFp16Tolerance);
  EXPECT_EQ(halves[step(halves, 1).inputs[1]].type, kFloat16);
  EXPECT_EQ(halves[step(halves, 1).outputs[0]].type, kFloat32);
}

TEST(Weights, StayInt8WhereTheModelDequantisesThemByChannel) {
  const auto type_kept = [](DataType type, float zero, const Dims& scales) {
    Net n;
    Formula f;
    const int real = f.cast(f.operand(0, type), kFloat32);
    const int centred = f.apply(kSub, real, f.real(zero));
    f.apply(kMul, centred, f.operand(1));
    const ValueId w = n.add_elementwise(f, {n.random({96, 64}, 1, type), n.random(scales, 0.01F)});
    const ValueId right = n.reshape(n.transpose(w, {1, 0}), {1, 64, 96});
    n.output(n.scale(n.bias(n.matmul(n.input({2, 3, 64}), right), 2), 2));
    const Graph graph = after_passes(n);
    return graph[step(graph, 0).inputs[1]].type;
  };
  EXPECT_EQ(type_kept(kInt8, 0, {96, 1}), kInt8);
  EXPECT_EQ(type_kept(kUint8, 128, {1, 1}), kInt8);
  EXPECT_EQ(type_kept(kUint8, 100, {1, 1}), kFloat32);
  EXPECT_EQ(type_kept(kInt8, 0, {1, 64}), kFloat32);
}

TEST(Counts, PassThroughWhatKeepsPositionsApart) {
  Net n;
  const ValueId picks = n.add_trim(n.input({2, 12}, kInt64), 1, n.input({}, kInt64), {"trim"});
  const Dim count = n[picks].shape[1];
  const ValueId rows = n.op<ops::Gather>({}, {n.input({10, 4}), n.transpose(picks, {1, 0})});
  n.output(n.reshape(n.softmax(n.dense(rows, 3), 2), {count * 2, 3}));
  Formula f;
  f.apply(kAdd, f.operand(0, kInt64), f.integer(count));
  n.output(n.add_elementwise(f, {picks}));
  EXPECT_EQ(after_passes(n).outputs[3].name, "y1.count");

  n.output(n.mean(rows, {0}));
  EXPECT_EQ(after_passes(n).outputs.size(), 3) << "a measured extent has no output of its own";
}

// Any mix of the layers that passes move across one another.
ValueId random_layer(Net& n, ValueId x, const std::vector<ValueId>& earlier, std::mt19937& random) {
  Shape shape = n[x].shape;
  const int axis = static_cast<int>(random() % 3);
  std::vector<int> order = {0, 1, 2};
  std::swap(order[axis], order[random() % 3]);
  const auto twin = std::find_if(earlier.begin(), earlier.end(),
                                 [&](ValueId id) { return n[id].shape == shape; });
  switch (random() % 11) {
    case 0: return n.conv(x, shape[1].constant(), kSame);
    case 1: return n.dense(x, shape[2].constant());
    case 2: return n.bias(x, axis);
    case 3: return n.scale(x, axis);
    case 4: return n.apply(kTanh, {x});
    case 5: return n.apply(random() % 2 == 0 ? kSub : kMul, {*twin, x});
    case 6: return n.apply(kAdd, {x, n.mean(x, {axis})});
    case 7:
    case 8: return n.transpose(x, order);
    default:
      shape[order[0]] *= std::exchange(shape[order[1]], 1);
      if (shape[order[0]].constant() % 2 != 0 || random() % 2 == 0) return n.reshape(x, shape);
      shape[order[0]] = floor_div(shape[order[0]], 2);
      shape[axis] *= 2;
      return n.reshape(x, shape);
  }
}

TEST(Passes, KeepTheMeaningOfRandomGraphs) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Net n;
    std::vector<ValueId> values = {n.input({2, 4, 6})};
    for (int i = 0; i < 14; ++i) {
      const ValueId x = values[random() % 6 == 0 ? random() % values.size() : values.size() - 1];
      values.push_back(random_layer(n, x, values, random));
      if (i == 13 || random() % 10 == 0) n.output(values.back());
    }
    after_passes(n);
  }
}

TEST(Passes, TakeTenThousandNodes) {
  Net n;
  ValueId x = n.input({1, 2, 4});
  for (int i = 0; i < 2000; ++i)
    x = n.relu(n.apply(kAdd, {x, n.scalar(kMul, n.bias(n.dense(x, 4), 2), 1e-3F)}));
  n.output(x);
  run_passes(n, {.precision = kFloat16});
  EXPECT_EQ(n.nodes.size(), 2002);
}

}  // namespace
}  // namespace tare::test
