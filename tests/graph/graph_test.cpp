// Shape rules, views, limits and constants. References are held to ONNX's own cases elsewhere.
#include <algorithm>
#include <cmath>
#include <random>

#include "graph/compare.h"
#include "graph/elements.h"
#include "graph/ops/conv.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/ops/suppress.h"
#include "graph/ops/top_k.h"
#include "graph/tiling.h"
#include "support/harness.h"

namespace tare::test {
namespace {

using enum DataType;

Array floats(Dims dims, const std::vector<float>& values) {
  return Array::of(std::move(dims), values);
}
Array integers(Dims dims, const Dims& values) { return Array::of(std::move(dims), values); }

void expect_refusal(const std::string& words, const std::function<void(Net&)>& body) {
  Net net;
  const std::string message = failure_of([&] { body(net); });
  EXPECT_NE(message.find(words), message.npos) << "'" << message << "' lacks '" << words << "'";
}

TEST(Rules, RefuseWithTheNumbers) {
  expect_refusal("channels must be equal, but are 3 and 4", [](Net& n) {
    n.op<ops::Conv>({{{1}}}, {n.input({1, 3, 5}), n.random({2, 4, 1})});
  });
  expect_refusal("spans 5 does not fit in an extent of 2", [](Net& n) {
    n.conv(n.input({1, 1, 2}), 1, {.size = 5});
  });
  expect_refusal("but are 1, 0 and 1", [](Net& n) {
    n.max_pool(n.input({1, 1, 2}), {.stride = 0});
  });
  expect_refusal("are 3 and 4", [](Net& n) { n.matmul(n.input({2, 3}), n.input({4, 2})); });
  expect_refusal("not int32; cast it", [](Net& n) { n.softmax(n.input({2}, kInt32), 0); });
  expect_refusal("no axis 2 in a tensor of 2", [](Net& n) { n.mean(n.input({2, 3}), {2}); });
  expect_refusal("axis 0 is repeated", [](Net& n) { n.transpose(n.input({2, 3}), {0, 0}); });
  expect_refusal("2x3 (6 elements) to 7", [](Net& n) { n.reshape(n.input({2, 3}), {7}); });
  expect_refusal("positions 2 to 4", [](Net& n) { n.slice(n.input({4}), 0, 2, 5); });
  expect_refusal("2x3 and 4 do not broadcast", [](Net& n) {
    n.apply(Fn::kAdd, {n.input({2, 3}), n.random({4})});
  });
  expect_refusal("the limit is 8", [](Net& n) { n.input(Shape(9, 1)); });
  expect_refusal("over the limit", [](Net& n) { n.input({1 << 20, 1 << 20}); });
}

TEST(Rules, LeaveWhatMayDifferToRunTime) {
  Net net;
  net.output(net.apply(Fn::kAdd, {net.input({net.symbol(2, 4)}), net.input({net.symbol(2, 4)})}));
  ASSERT_EQ(net.requirements.size(), 1);
  EXPECT_EQ(evaluate(net, random_inputs(net, Dims{3, 3}))[0].dims(), Dims{3});
  EXPECT_NE(failure_of([&] {
              evaluate(net, random_inputs(net, Dims{2, 3}));
            }).find("add0"),
            std::string::npos);
}

TEST(References, GiveAnswersWorkedOnPaper) {
  Net n;
  const ValueId x = n.constant(floats({1, 1, 3}, {1, 2, 3}));
  const ValueId w = n.constant(floats({1, 1, 2}, {10, 1}));
  const auto read = [&](ValueId id) { return n[id].constant->read(); };
  EXPECT_TRUE(
      matches(read(n.op<ops::Conv>({{{2, 1, 1, 1, 0}}}, {x, w})), floats({1, 1, 3}, {1, 12, 23})));
  EXPECT_TRUE(matches(read(n.op<ops::Conv>({{{2, 2, 1, 1, -1}}, 1, true}, {x, w})),
                      floats({1, 1, 6}, {1, 20, 2, 30, 3, 0})));
  EXPECT_TRUE(
      matches(read(n.upsample(x, 2, true)), floats({1, 1, 6}, {1, 1.25, 1.75, 2.25, 2.75, 3})));

  const auto top =
      n.add_all({make_op<ops::TopK>({0, 3}), {n.constant(floats({4}, {2, NAN, 5, 5}))}});
  EXPECT_TRUE(matches(read(top[1]), integers({3}, {1, 2, 3})));
  // The second box covers 2/3 of its union with the first; the third is apart, and flipped.
  const ValueId boxes = n.constant(floats({1, 3, 4}, {0, 0, 1, 2, 0, 0, 1, 3, 6, 6, 5, 5}));
  EXPECT_TRUE(
      matches(read(n.op<ops::Suppress>({3, 0.6F}, {boxes, x})), integers({1, 1, 3}, {2, 1, -1})));
  EXPECT_TRUE(
      matches(read(n.op<ops::Suppress>({3, 0.7F}, {boxes, x})), integers({1, 1, 3}, {2, 1, 0})));
}

TEST(Compare, SeesOneWrongElementAndEveryNan) {
  const Array expected = floats({3}, {1, NAN, INFINITY});
  EXPECT_EQ(difference(expected, expected).worst, 0);
  EXPECT_FALSE(matches(floats({3}, {1.001F, NAN, INFINITY}), expected));
  EXPECT_FALSE(matches(floats({3}, {1, 0, INFINITY}), expected));
  EXPECT_FALSE(matches(floats({3}, {NAN, NAN, INFINITY}), expected));
  EXPECT_FALSE(matches(integers({1}, {int64_t{1} << 60}), integers({1}, {(int64_t{1} << 60) + 1})));
}

// Factors of 2 and 3 and the symbol, in order, dealt out over some axes.
Shape dealt(const Shape& factors, std::mt19937& random) {
  Shape shape = {1};
  for (const Dim& factor : factors) {
    while (random() % 2 == 0 && shape.size() < 6) shape.push_back(1);
    shape.back() *= factor;
  }
  return shape;
}

Dims addresses(const Shape& shape, const Layout& layout, SymbolValues symbols) {
  Dims all;
  for_each_index(dims_at(shape, symbols), [&](const Dims& at, int64_t) {
    all.push_back(layout.offset.at(symbols) + dot(at, dims_at(layout.strides, symbols)));
  });
  return all;
}

TEST(Views, OfAReshapeVisitTheSameAddresses) {
  std::mt19937 random(1);
  const Dim n = Dim::symbol(0, {"n", 1, 4, 4});
  int strided = 0;
  for (int trial = 0; trial < 400; ++trial) {
    Shape factors = {2, 3, n, 2};
    const Shape from = dealt(factors, random);
    if (trial % 3 == 0) std::rotate(factors.begin(), factors.begin() + 1, factors.end());
    const Shape to = dealt(factors, random);
    const OpPtr reshape = make_op<ops::Reshape>({to});
    EXPECT_TRUE(reshape->view(from, {dense_strides(from)})) << text(from) << " to " << text(to);

    Shape padded = from;
    padded[random() % padded.size()] += 1;
    Layout layout{dense_strides(padded), 7};
    if (trial % 2 == 0) std::swap(layout.strides[0], layout.strides[random() % from.size()]);
    const std::optional<Layout> view = reshape->view(from, layout);
    if (!view) continue;
    ++strided;
    for (const Dims& symbols : {Dims{1}, Dims{3}, Dims{4}}) {
      EXPECT_EQ(addresses(to, *view, symbols), addresses(from, layout, symbols))
          << text(from) << " to " << text(to);
    }
  }
  EXPECT_GT(strided, 150);
}

TEST(Tiles, ReadNoMoreThanTheyNeed) {
  Net net;
  net.conv(net.input({1, 8, 40}), 8, {.size = 3, .stride = 2, .pad = 1, .groups = 4});
  const auto tile = tile_node(net, net.nodes[0], {{0, 1}, {2, 6}, {5, 10}}).value();
  EXPECT_TRUE(tile.inputs[0] == (Box{{0, 1}, {2, 6}, {9, 20}}));
  EXPECT_TRUE(tile.inputs[1] == (Box{{2, 6}, {0, 2}, {0, 3}}));
  EXPECT_TRUE(tile.op->as<ops::Conv>()->axes[0].pad_begin == 0);
  EXPECT_FALSE(tile_node(net, net.nodes[0], {{0, 1}, {1, 4}, {0, 20}}));
}

// Notes the most elements that were read from it at once.
struct Watched final : Constant {
  explicit Watched(const Array& array) : Constant(array.type(), array.dims()), array(array) {}
  Array read(const Box& window) const override {
    most = std::max(most, element_count(shape_of(window)).constant());
    return cropped(array, window);
  }
  Array array;
  mutable int64_t most = 0;
};

// The same layers on an input and on a constant in a file.
TEST(Constants, ReadAnyWindowOfAnyRecipe) {
  const Array array = random_array(kFloat16, {12, 700, 3}, 1);
  std::vector<std::byte> bytes(array.bytes().begin(), array.bytes().end());
  bytes.insert(bytes.begin(), std::byte{0});
  const auto file = std::make_shared<const File>("weights", bytes);
  const auto layers = [](Net& n, ValueId x) {
    n.output(x);
    n.output(x = n.transpose(n.cast(x, kFloat32), {2, 0, 1}));
    n.output(x = n.reshape(n.scale(x), {7, 36, 100}));
    n.output(x = n.softmax(n.concat({x, n.slice(x, 1, 3, 9)}, 1), 1));
    n.output(n.dense(x, 30));
  };
  Net folded;
  layers(folded, folded.add_constant(Constant::in_file(file, 1, kFloat16, array.dims())));
  EXPECT_TRUE(folded.nodes.empty());
  Net plain;
  layers(plain, plain.input(to_shape(array.dims()), kFloat16));
  const std::vector<Array> expected = evaluate(plain, {&array, 1});

  std::mt19937 random(1);
  for (int trial = 0; trial < 150; ++trial) {
    const size_t i = trial % expected.size();
    Box window = whole(to_shape(expected[i].dims()));
    for (Range& range : window) {
      const int64_t a = static_cast<int64_t>(random()) % range.end.constant();
      const int64_t b = static_cast<int64_t>(random()) % range.end.constant();
      if (random() % 3 != 0) range = {std::min(a, b), std::max(a, b) + 1};
    }
    EXPECT_TRUE(matches(folded[folded.outputs[i].value].constant->read(window),
                        cropped(expected[i], window), 1e-6));
  }
  EXPECT_NE(
      failure_of([&] { Constant::in_file(file, 2, kFloat16, array.dims()); }).find("cut short"),
      std::string::npos);
}

TEST(Constants, ReadLittleOfTheirSources) {
  const auto source = std::make_shared<Watched>(Array(kFloat32, {2048, 4096}));
  Net net;
  const ValueId x = net.add_constant(source);
  const ValueId y = net.reshape(net.scale(net.transpose(x, {1, 0}), 0), {4096, 32, 64});
  EXPECT_EQ(source->most, 0);
  net[y].constant->read(0, 16, 32);
  EXPECT_EQ(source->most, 16 * 2048);
  net.mean(x, {1});  // small, so it is computed now
  EXPECT_EQ(source->most, 1 << 21);
}

TEST(Constants, StayQuickThroughLongAndBranchingRecipes) {
  Net net;
  const Array start = random_array(kFloat32, {Constant::kSmall + 1}, 1);
  ValueId x = net.constant(start);
  for (int i = 0; i < 200; ++i) x = net.scalar(Fn::kMul, net.apply(Fn::kAdd, {x, x}), 0.5F);
  EXPECT_LE(net[x].constant->steps(), Constant::kMaxSteps);
  EXPECT_TRUE(matches(net[x].constant->read(), start, 0));
}

TEST(Constants, AreNotFoldedWhereShapesOrLongSumsDecideThem) {
  Net net;
  const Dim n = net.symbol(1, 4);
  EXPECT_FALSE(net[net.slice(net.random({8}), 0, n, n + 1)].constant);
  const ValueId ones = net.op<ops::Slice>({{{0, 4096, 0}, {0, 4096, 0}}}, {net.random({1, 1})});
  EXPECT_TRUE(net[ones].constant);
  EXPECT_FALSE(net[net.matmul(ones, ones)].constant);
  const ValueId vast = net.op<ops::Slice>({{{0, int64_t{1} << 35, 0}}}, {net.random({1})});
  EXPECT_FALSE(net[net.mean(vast, {0})].constant);
}

}  // namespace
}  // namespace tare::test
