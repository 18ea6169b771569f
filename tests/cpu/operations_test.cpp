// Sizes on both sides of every block, panel and tile. What all backends must do is in conformance/.
#include <random>

#include "base/failure.h"
#include "builder/builder.h"
#include "cpu/instruction_sets.h"
#include "cpu/runtime/product.h"
#include "graph/ops/attention.h"
#include "graph/ops/conv.h"
#include "graph/ops/normalize.h"
#include "graph/ops/pool.h"
#include "graph/ops/reduce.h"
#include "graph/ops/scan.h"
#include "graph/ops/softmax.h"
#include "graph/ops/top_k.h"
#include "support/harness.h"

namespace tare::test {
namespace {

TARE_ON_EACH_INSTRUCTION_SET(Operations);

class Dice {
 public:
  explicit Dice(int seed) : random_(seed) {}
  int64_t from(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  template <class T = int64_t>
  T of(std::initializer_list<T> choices) {
    return choices.begin()[from(0, std::ssize(choices) - 1)];
  }

 private:
  std::mt19937 random_;
};

// An input [N, C, space...] that lies in memory with its channels last.
ValueId channels_last_input(Net& net, Shape shape) {
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  std::vector<int> order = {0, static_cast<int>(shape.size()) - 1};
  for (int axis = 1; axis + 1 < shape.size(); ++axis) order.push_back(axis);
  return net.transpose(net.input(shape), order);
}

// Ends the net with an epilogue that kernels apply in registers, or with one that is interpreted,
// and has it written with `axis` last or as it is.
void finish(Net& net, Dice& dice, ValueId y, int axis) {
  const auto residual = [&] {
    return axis == 1 ? channels_last_input(net, net[y].shape) : net.input(net[y].shape);
  };
  if (dice.from(0, 3) > 0) y = net.bias(y, axis);
  switch (dice.from(0, 4)) {
    case 0: y = net.relu(net.apply(Fn::kAdd, {y, residual()})); break;
    case 1: y = net.apply(Fn::kAdd, {residual(), net.scalar(Fn::kLeaky, y, 0.1F)}); break;
    case 2: y = net.scalar(Fn::kMin, net.relu(y), 0.5F); break;
    case 3: y = net.apply(Fn::kMul, {y, net.apply(Fn::kSigmoid, {y})}); break;
    default: break;
  }
  if (dice.from(0, 3) > 0) {
    std::vector<int> order;
    for (int i = 0; i < net[y].rank(); ++i) {
      if (i != axis) order.push_back(i);
    }
    order.push_back(axis);
    y = net.transpose(y, order);
  }
  net.output(y);
}

// Constant in one of the three types, or an input.
ValueId some_weights(Net& net, Dice& dice, const Dims& dims, bool may_vary = true) {
  if (may_vary && dice.from(0, 4) == 0) return net.input(to_shape(dims));
  const auto type =
      dice.of({DataType::kFloat32, DataType::kFloat32, DataType::kFloat16, DataType::kInt8});
  return net.random(dims, 0.2F, type);
}

// Scales int8 weights' results, as a quantised model does.
ValueId scaled(Net& net, ValueId y, ValueId weights, int axis) {
  if (net[weights].type != DataType::kInt8) return y;
  Dims dims(net[y].rank(), 1);
  dims[axis] = net[y].shape[axis].constant();
  return net.apply(Fn::kMul, {y, net.random(dims, 0.002F)});
}

testing::AssertionResult conforms_with(const Net& net, const std::string& tactic) {
  std::vector<Engine::Step> steps;
  auto result =
      conforms(net, {.tactics = {tactic}}, {.tolerance = kFp32Tolerance, .steps = &steps});
  const bool used = std::any_of(steps.begin(), steps.end(),
                                [&](const Engine::Step& step) { return step.tactic == tactic; });
  return result && !used ? testing::AssertionFailure() << "no step is " << tactic : result;
}

std::vector<ops::Sliding> some_axes(Dice& dice, Shape& input, int64_t most_taps) {
  std::vector<ops::Sliding> axes(dice.from(1, 3));
  for (ops::Sliding& axis : axes) {
    axis = {dice.from(1, most_taps), dice.from(1, 3), dice.from(1, 2)};
    axis.pad_begin = dice.from(0, axis.reach() / 2);
    axis.pad_end = dice.from(0, (axis.reach() - 1) / 2);
    input.emplace_back(axis.reach() + dice.from(0, axes.size() == 1 ? 170 : 12 / axes.size() - 3));
  }
  return axes;
}

TEST_P(Operations, Convolutions) {
  for (int seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    Net net;
    const int64_t groups = dice.of({1, 1, 2});
    const bool transposed = seed % 3 == 0;
    const int64_t channels = dice.of({1, 3, 8, 19});
    const int64_t filters = dice.of({1, 8, 21, 40});
    Shape shape = {dice.from(1, 2), channels * groups};
    const std::vector<ops::Sliding> axes = some_axes(dice, shape, 3);
    Dims dims = transposed ? Dims{channels * groups, filters} : Dims{filters * groups, channels};
    for (const ops::Sliding& axis : axes) dims.push_back(axis.size);
    const ValueId x = net.input(shape);
    const ValueId w = some_weights(net, dice, dims);
    finish(net, dice, scaled(net, net.op<ops::Conv>({axes, groups, transposed}, {x, w}), w, 1), 1);
    ASSERT_TRUE(conforms(net, {}, {.tolerance = kFp32Tolerance})) << "seed " << seed;
  }
}

TEST_P(Operations, ConvolutionDeeperThanABlock) {
  Net net;
  net.output(net.conv(net.input({1, 300, 4, 4}), 18, {.size = 3, .stride = 2, .pad = 1}));
  net.output(net.conv(net.input({1, 3, 12, 12}), 18, {.size = 11, .pad = 1}));
  EXPECT_TRUE(conforms(net));
}

TEST_P(Operations, Winograd) {
  for (int seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    Net net;
    const bool is_deep = seed % 4 == 0;
    Dims dims = {dice.of({5, 16, 35}), is_deep ? 144 : dice.of({16, 32})};
    Shape shape = {seed % 5 == 0 ? net.symbol(1, 2) : 1, dims[1]};
    std::vector<ops::Sliding> axes;
    if (seed % 4 == 1) {
      axes.push_back({3, dice.from(1, 2), 1, 1, 1});
      shape.emplace_back(3);
    }
    for (const int64_t most : {is_deep ? 6 : 11, is_deep || seed % 4 == 1 ? 7 : 45}) {
      const int64_t dilation = seed < 6 ? 1 : dice.from(1, 3);
      axes.push_back({3, 1, dilation, dice.from(0, 2), dice.from(0, 1)});
      shape.emplace_back(dice.from(3, most) + 2 * (dilation - 1));
    }
    for (const ops::Sliding& axis : axes) dims.push_back(axis.size);
    const ValueId x = net.input(shape);
    const ValueId w = some_weights(net, dice, dims, false);
    finish(net, dice, scaled(net, net.op<ops::Conv>({axes}, {x, w}), w, 1), 1);
    const char* variant = std::array{"", "-prepared", "-lean"}[seed % 3];
    ASSERT_TRUE(conforms_with(net, std::string("simd.conv/winograd") + variant)) << "seed " << seed;
  }
}

// Each pixel is judged against its own size, and not the image's.
TEST_P(Operations, WinogradKeepsZerosAndOutliersInTheirPlace) {
  Net net;
  net.output(net.conv(net.input({1, 16, 18, 19}), 21, {.size = 3, .pad = 1}));
  const Array x = random_array(DataType::kFloat32, {1, 16, 18, 19}, 1);
  for (int64_t i = 0; i < x.count(); ++i) {
    if (i % 19 >= 10 && i / 19 % 18 < 7) x.as<float>()[i] = 0;
  }
  x.as<float>()[5 * 19 + 4] = NAN;
  x.as<float>()[12 * 19 + 13] = 1e9F;
  x.as<float>()[17 * 19 + 1] = -INFINITY;
  const Array expected = evaluate(net, std::array{x})[0];
  for (const std::string variant : {"", "-prepared"}) {
    const TempFolder folder;
    build_engine(net, folder / "net.tare",
                 {.target = "cpu", .tactics = {"simd.conv/winograd" + variant}});
    const Engine engine = unwrap(Engine::load(folder / "net.tare"));
    ASSERT_EQ(engine.steps().back().tactic, "simd.conv/winograd" + variant);
    const Array actual = run_poisoned(engine, std::array{x})[0];
    for (int64_t i = 0; i < expected.count(); ++i) {
      const float got = actual.as<float>()[i];
      const float wanted = expected.as<float>()[i];
      const bool is_near = wanted != 0 && std::abs(got - wanted) <= 1e-4F * (std::abs(wanted) + 1);
      ASSERT_TRUE(got == wanted || is_near || (std::isnan(got) && std::isnan(wanted)))
          << got << " is not " << wanted << " at " << i;
    }
  }
}

TEST(Winograd, LeavesFiltersThatCountToExactTactics) {
  Net net;
  const std::vector<float> ones(32 * 32 * 9, 1);
  const std::vector<ops::Sliding> axes(2, {3, 1, 1, 1, 1});
  net.output(net.op<ops::Conv>(
      {axes}, {net.input({1, 32, 16, 16}), net.constant(Array::of({32, 32, 3, 3}, ones))}));
  EXPECT_NE(std::string(conforms_with(net, "simd.conv/winograd").message()).find("no step is"),
            std::string::npos);
}

TEST_P(Operations, DepthwiseAndNarrowGroupsInTiles) {
  for (int seed = 0; seed < 10; ++seed) {
    Dice dice(seed);
    Net net;
    const int64_t width = seed < 4 ? 1 : 1 << (seed % 3 + 1);
    const int64_t channels = dice.of({8, 29, 70}) / width * width + width;
    const int64_t size = seed == 0 ? 19 : dice.from(2, 5);
    const ValueId x = channels_last_input(
        net, {dice.from(1, 2), channels, dice.from(1, 12), seed == 1 ? 70 : dice.from(1, 11)});
    const int64_t dilation = dice.from(1, 2);
    finish(net, dice,
           net.conv(x, channels,
                    {size, dice.from(1, 3), size / 2 * dilation, dilation, channels / width}),
           1);
    ASSERT_TRUE(conforms_with(net, "simd.conv/depthwise-tiled")) << "seed " << seed;
  }
}

TEST_P(Operations, DepthwiseAndPooling) {
  for (int seed = 0; seed < 24; ++seed) {
    Dice dice(seed);
    Net net;
    const int64_t channels = dice.of({3, 8, 29, 150});
    Shape shape = {dice.from(1, 2), channels};
    const std::vector<ops::Sliding> axes = some_axes(dice, shape, channels < 100 ? 4 : 2);
    const ValueId x = channels_last_input(net, shape);
    if (seed % 2 == 0) {
      const auto kind = static_cast<ops::Pool::Kind>(seed / 2 % 3);
      finish(net, dice, net.op<ops::Pool>({kind, axes}, {x}), 1);
      ASSERT_TRUE(conforms(net)) << "seed " << seed;
      continue;
    }
    Dims dims = {channels, 1};
    for (const ops::Sliding& axis : axes) dims.push_back(axis.size);
    const ValueId w = some_weights(net, dice, dims, false);
    finish(net, dice, scaled(net, net.op<ops::Conv>({axes, channels}, {x, w}), w, 1), 1);
    ASSERT_TRUE(conforms_with(net, "simd.conv/depthwise")) << "seed " << seed;
  }
}

TEST_P(Operations, MatrixProducts) {
  for (int seed = 0; seed < 30; ++seed) {
    Dice dice(seed);
    Net net;
    const int64_t rows = dice.of({1, 2, 7, 13, 150});
    const int64_t columns = dice.of({1, 9, 24, 47, 140});
    const int64_t depth = rows * columns > 2000 ? 5 : dice.of({1, 30, 270, 520});
    const ValueId a = seed % 4 == 0 ? net.transpose(net.input({2, depth, rows}), {0, 2, 1})
                                    : net.input({2, rows, depth});
    const ValueId b = seed % 5 == 0 ? net.transpose(net.input({2, columns, depth}), {0, 2, 1})
                                    : some_weights(net, dice, {1, depth, columns});
    finish(net, dice, scaled(net, net.matmul(a, b), b, 2), 2);
    ASSERT_TRUE(conforms(net, {}, {.tolerance = kFp32Tolerance})) << "seed " << seed;
  }
}

TEST_P(Operations, Attention) {
  for (const auto& [queries, keys, width] :
       {std::array{1, 1, 1}, {1, 700, 21}, {150, 20, 9}, {7, 300, 130}}) {
    Net net;
    const Dim length = net.symbol(1, keys);
    net.output(net.op<ops::Attention>(
        {0.3F}, {net.input({2, 2, queries, 12}), net.input({2, 2, length, 12}),
                 net.input({2, 2, length, width}), net.input({2, 1, 1, length})}));
    EXPECT_TRUE(conforms(net)) << queries << " queries";
  }
}

TEST_P(Operations, LinesLongerThanTheirBuffer) {
  for (const auto& [shape, axis] : {std::pair{Shape{2, 4500}, 1}, {Shape{300, 19}, 0}}) {
    Net net;
    const ValueId x = net.input(shape);
    net.output(net.softmax(x, axis));
    net.output(net.op<ops::Softmax>({axis, true}, {x}));
    net.output(net.op<ops::Normalize>({{axis}}, {x}));
    net.output(net.mean(x, {axis}));
    net.output(net.op<ops::Reduce>({ops::Reduce::Kind::kArgMin, {axis}}, {x}));
    net.output(net.op<ops::Scan>({axis}, {x}));
    for (const ValueId y : net.add_all({make_op<ops::TopK>({axis, 20}), {x}})) net.output(y);
    EXPECT_TRUE(conforms(net)) << text(shape);
  }
}

TEST(Tiling, CoversEachElementOnceWithinItsLimits) {
  for (const int threads : {1, 2, 7}) {
    for (const auto& [rows, columns] : {std::pair{1, 1}, {1, 1000}, {49, 255}, {433, 17}}) {
      const cpu::Tiling tiling(rows, columns, 1, threads);
      std::vector<int> counts(static_cast<size_t>(rows) * columns);
      for (int64_t i = 0; i < tiling.blocks(); ++i) {
        const cpu::Block block = tiling.block(i);
        ASSERT_TRUE(block.rows <= cpu::kBlockRows && block.columns <= cpu::kBlockColumns);
        ASSERT_EQ(block.column % cpu::kPanel, 0);
        for (int64_t at = 0; at < block.rows * block.columns; ++at) {
          ++counts.at((block.row + at / block.columns) * columns + block.column +
                      at % block.columns);
        }
      }
      EXPECT_EQ(std::count(counts.begin(), counts.end(), 1), rows * columns);
    }
  }
}

TEST(Threads, RunEachTaskOnceAndNoWorkerTwiceAtATime) {
  cpu::Workers workers(4);
  for (int round = 0; round < 2000; ++round) {
    const int allowed = 1 + round % 5;
    std::vector<int> runs(round % 23);
    std::array<std::atomic<int>, 4> busy = {};
    std::atomic<bool> clashed = false;
    workers.run(std::ssize(runs), allowed, [&](int64_t task, int worker) {
      if (worker >= allowed || busy[worker]++ != 0) clashed = true;
      ++runs[task];
      --busy[worker];
    });
    ASSERT_FALSE(clashed);
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

TEST(Threads, DoNotChangeResults) {
  Net net;
  ValueId x = net.conv(net.input({1, 3, 40, 40}), 160, {.size = 3, .pad = 1});
  x = net.conv(net.conv(x, 160, {.size = 3, .groups = 160}), 48, {.size = 3});
  x = net.dense(net.op<ops::Normalize>({{2}}, {net.reshape(x, {1, 48, 36 * 36})}), 70);
  net.output(net.softmax(x, 1));

  const TempFolder folder;
  const auto bytes_with = [&](int threads) {
    build_engine(net, folder / "net.tare", {.target = "cpu", .threads = threads});
    const Array y =
        run_poisoned(unwrap(Engine::load(folder / "net.tare")), random_inputs(net, {}))[0];
    return std::vector(y.bytes().begin(), y.bytes().end());
  };
  const std::vector<std::byte> alone = bytes_with(1);
  EXPECT_TRUE(alone == bytes_with(2));
  EXPECT_TRUE(alone == bytes_with(5));
}

}  // namespace
}  // namespace tare::test
