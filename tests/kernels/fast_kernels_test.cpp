// Each of the GPU's specialised kernels, in each of its modes, against the reference.
#include <fnmatch.h>

#include <algorithm>

#include "builder/builder.h"
#include "builder/targets.h"
#include "engine/engine_file.h"
#include "graph/ops/attention.h"
#include "graph/ops/conv.h"
#include "graph/ops/normalize.h"
#include "passes/passes.h"
#include "support/harness.h"

namespace tare::test {
namespace {

constexpr DataType kHalf = DataType::kFloat16;

struct Case {
  std::string name;
  std::vector<std::string> tactics;  // patterns: the network is run once with each
  std::function<void(Net&)> define;
  // Pretending to have few makes small tensors go round the kernels' rings many times.
  int multiprocessors = 132;
  std::optional<DataType> weight_type = {};
};

// The layer under test gets its tensors from and gives them to copies, as inside a network.
ValueId inner(Net& net, Shape shape) {
  return net.op<ops::Normalize>({.axes = {1}}, {net.input(std::move(shape))});
}
void leave(Net& net, ValueId y) { net.output(net.op<ops::Normalize>({.axes = {1}}, {y})); }

auto conv(Shape shape, int64_t channels, Window window) {
  return [=](Net& net) {
    leave(net, net.relu(net.bias(net.conv(inner(net, shape), channels, window))));
  };
}

auto residual_conv(Shape shape, Window window) {
  return [=](Net& net) {
    const int64_t channels = shape[1].constant();
    const ValueId x = net.conv(inner(net, shape), channels);
    const ValueId y = net.bias(net.conv(net.relu(net.conv(x, 128)), channels, window));
    leave(net, net.relu(net.apply(Fn::kAdd, {y, x})));
  };
}

auto stem(Shape shape, int64_t channels, Window window, Window pool = {}) {
  return [=](Net& net) {
    const ValueId y = net.relu(net.bias(net.conv(net.input(shape), channels, window)));
    leave(net, pool.size > 1 ? net.max_pool(y, pool) : y);
  };
}

auto depthwise(Shape shape, Window window) {
  return [=](Net& net) mutable {
    const int64_t channels = window.groups = shape[1].constant();
    const ValueId x = net.conv(inner(net, shape), channels);
    leave(net, net.relu(net.bias(net.conv(x, channels, window))));
  };
}

void attention(Net& net, const Dim& queries, const Dim& keys, int64_t features, bool masked) {
  std::vector<ValueId> inputs = {net.input({2, 3, queries, features}, kHalf),
                                 net.input({2, 3, keys, features}, kHalf),
                                 net.input({2, 3, keys, features}, kHalf)};
  if (masked) inputs.push_back(net.input({2, 1, 1, keys}));
  net.output(net.op<ops::Attention>({.scale = 0.7F}, inputs));
}

const Window k3x3 = {.size = 3, .pad = 1};

std::vector<Case> hopper_cases() {
  return {
      {"AttentionInSeveralWaves",
       {"wgmma.attention/64x64", "wgmma.attention/128x64"},
       [](Net& net) { attention(net, 4500, 130, 16, true); }},
      {"Pointwise",
       {"wgmma*flat-64x*-groups1*", "wgmma*flat-192x*", "wgmma*flat*turns*", "wgmma*x256-*"},
       conv({3, 192, 19, 23}, 512, {}),
       4},
      {"RaggedChannels",
       {"wgmma*flat*groups2", "wgmma*flat*turns*"},
       conv({2, 24, 30, 17}, 144, {}),
       3},
      {"SixteenChannels", {"wgmma*patch*", "wgmma*im2col*"}, conv({2, 16, 21, 20}, 24, k3x3), 3},
      {"Window",
       {"wgmma*patch*groups2", "wgmma*patch*turns*", "wgmma*im2col*groups3*",
        "wgmma*im2col*turns*"},
       conv({2, 128, 21, 19}, 136, k3x3),
       3},
      {"ResidentWeights",
       {"wgmma*patch*turns*", "wgmma*patch*half"},
       conv({1, 32, 45, 50}, 32, k3x3),
       2},
      {"Strided", {"wgmma*im2col*"}, conv({3, 96, 17, 18}, 64, {.size = 3, .stride = 2, .pad = 1})},
      {"StridedPointwise", {"wgmma*im2col*"}, conv({2, 64, 14, 15}, 128, {.stride = 2})},
      {"Dilated",
       {"wgmma*patch*", "wgmma*im2col*"},
       conv({1, 40, 20, 22}, 48, {.size = 3, .pad = 3, .dilation = 3})},
      {"Unpadded", {"wgmma*patch*", "wgmma*im2col*"}, conv({2, 32, 15, 14}, 32, {.size = 5})},
      {"Line", {"wgmma*im2col*"}, conv({2, 80, 150}, 96, {.size = 3, .stride = 2, .pad = 1})},
      {"LongGroupedLine",
       {"wgmma*patch*turns*"},
       conv({2, 96, 300}, 96, {.size = 50, .pad = 25, .groups = 2}),
       2},
      {"LargeWindow", {"wgmma*patch*groups2"}, conv({1, 16, 30, 27}, 13, {.size = 9, .pad = 4}), 2},
      {"NarrowGroups",
       {"wgmma*merged8"},
       conv({2, 64, 20, 17}, 64, {.size = 3, .pad = 1, .groups = 16}),
       3},
      {"OverlappingTransposed",
       {"wgmma*patch*turns*", "wgmma*im2col*"},
       conv({2, 32, 13, 18}, 32, {.size = 4, .stride = 2, .pad = 1, .transposed = true}),
       3},
      {"Volume", {"wgmma*patch*", "wgmma*im2col*"}, conv({2, 64, 4, 9, 10}, 64, k3x3), 5},
      {"Split",
       {"wgmma*im2col*split8*", "wgmma*patch*split2*", "wgmma*groups2-split4*"},
       residual_conv({1, 128, 9, 9}, k3x3)},
      {"UnevenSplit", {"wgmma*split4*"}, conv({1, 448, 7, 7}, 100, {})},
      {"Residual",
       {"wgmma*patch*turns*", "wgmma*im2col*groups2", "wgmma*flat*turns*"},
       residual_conv({2, 128, 20, 21}, k3x3),
       2},
      {"Transposed",
       {"wgmma*patch*groups1-half", "wgmma*patch*turns*"},
       conv({2, 64, 13, 18}, 32, {.size = 2, .stride = 2, .transposed = true}),
       3},
      {"TransposedVolume",
       {"wgmma*"},
       conv({1, 32, 3, 5, 6}, 10, {.size = 2, .stride = 2, .transposed = true})},
      {"IntoTheUsersBuffer",
       {"wgmma*groups1-half", "wgmma*split2*"},
       [](Net& net) {
         net.output(net.bias(net.conv(inner(net, {2, 128, 13, 13}), 255)));
       }},
      {"IntoAConcatenation",
       {"wgmma*patch*", "wgmma*im2col*"},
       [](Net& net) {
         const ValueId x = inner(net, {2, 32, 11, 12});
         leave(net, net.conv(net.concat({net.conv(x, 24, k3x3), net.conv(x, 40, k3x3)}, 1), 32));
       }},
      {"GatedByAnotherTensor",
       {"wgmma*"},
       [](Net& net) {
         const ValueId gate = net.input({2, 48, 1, 1});
         const ValueId y = net.apply(Fn::kMul, {net.conv(inner(net, {2, 32, 9, 10}), 48), gate});
         leave(net, net.conv(net.apply(Fn::kSigmoid, {y}), 16));
       }},
      {"DynamicImage",
       {"wgmma*patch*", "wgmma*im2col*"},
       [](Net& net) {
         residual_conv({net.symbol(1, 3), 64, net.symbol(5, 30), net.symbol(6, 25)}, k3x3)(net);
       },
       4},
      {"DynamicProduct",
       {"wgmma.matmul*groups2", "wgmma.matmul*turns*"},
       [](Net& net) {
         const ValueId x = net.input({net.symbol(1, 3), net.symbol(1, 200), 192});
         net.output(net.dense(net.apply(Fn::kGelu, {net.bias(net.dense(x, 384), 2)}), 192));
       },
       3},
      {"ByteWeights",
       {"wgmma*patch*turns*", "wgmma*im2col*groups2"},
       conv({2, 128, 21, 19}, 136, k3x3),
       3,
       DataType::kInt8},
      {"SplitByteWeights", {"wgmma*split4*"}, conv({1, 448, 7, 7}, 100, {}), 132, DataType::kInt8},
      {"Pooled",
       {"wgmma*pooled*turns*", "wgmma*pooled*groups3*"},
       [](Net& net) {
         const ValueId y = net.relu(net.bias(net.conv(inner(net, {2, 32, 31, 40}), 43, k3x3)));
         leave(net, net.max_pool(y, {.size = 2, .stride = 2}));
       },
       3},
      {"PooledVolume",
       {"wgmma*pooled*groups1*", "wgmma*pooled*groups2*", "wgmma*pooled*turns*"},
       [](Net& net) {
         const ValueId y = net.relu(net.bias(net.conv(inner(net, {2, 16, 5, 16, 24}), 64, k3x3)));
         leave(net, net.max_pool(y, {.size = 2, .stride = 2}));
       },
       3},
      {"Upsampled",
       {"wgmma*upsampled*groups1-half", "wgmma*upsampled*split2*", "wgmma*upsampled-patch*groups2"},
       [](Net& net) {
         leave(net, net.upsample(net.relu(net.bias(net.conv(inner(net, {2, 128, 7, 9}), 40))), 2));
       }},
      {"UpsampledByteWeightsBetweenPorts",
       {"wgmma*upsampled*"},
       [](Net& net) {
         net.output(net.upsample(net.conv(net.input({2, 17, 7, 9}), 33, k3x3), 2));
       },
       132,
       DataType::kInt8},
      {"PatchEmbedding",
       {"wgmma*flat*", "mma.conv*"},
       stem({2, 3, 48, 32}, 72, {.size = 16, .stride = 16})},
      {"OneRow",
       {"wgmma.matmul*split8*"},
       [](Net& net) {
         net.output(net.bias(net.dense(net.input({1, 2048}), 101)));
       }},
  };
}

std::vector<Case> other_cases() {
  return {
      {"Stem",
       {"mma.stem/4x16", "mma.stem/16x32"},
       stem({2, 3, 45, 70}, 32, {.size = 3, .stride = 2, .pad = 1}),
       1},
      {"GreyStem", {"mma.stem*"}, stem({1, 1, 28, 28}, 70, {.size = 5, .pad = 2})},
      {"VolumeStem", {"mma.stem*"}, stem({2, 3, 4, 18, 20}, 64, k3x3)},
      {"LineStem", {"mma.stem*"}, stem({2, 2, 300}, 24, {.size = 10, .stride = 5})},
      {"PooledStem",
       {"mma.stem/pooled-4x4", "mma.stem/pooled-7x8"},
       stem({2, 3, 70, 61}, 64, {.size = 7, .stride = 2, .pad = 3},
            {.size = 3, .stride = 2, .pad = 1}),
       2},
      {"DynamicPooledStem",
       {"mma.stem/pooled*"},
       [](Net& net) {
         stem({net.symbol(1, 2), 3, net.symbol(8, 40), 33}, 16, k3x3,
              {.size = 2, .stride = 2})(net);
       }},
      {"Depthwise",
       {"plain.depthwise/1x1x8", "plain.depthwise/2x4x4", "plain.depthwise/2x7x2"},
       depthwise({2, 24, 13, 15}, k3x3)},
      {"StridedDepthwise",
       {"plain.depthwise/2x2*"},
       depthwise({2, 32, 14, 15}, {.size = 5, .stride = 2, .pad = 2})},
      {"DilatedDepthwiseVolume",
       {"plain.depthwise/1x2*"},
       depthwise({1, 16, 5, 9, 8}, {.size = 3, .pad = 2, .dilation = 2})},
      {"MaxPool",
       {"plain.maxpool/1x1x8", "plain.maxpool/2x2x4"},
       [](Net& net) {
         const ValueId x = net.conv(inner(net, {2, 16, 5, 11, 12}), 40);
         leave(net, net.max_pool(x, {.size = 3, .stride = 2, .pad = 1}));
       }},
      {"RowNorm",
       {"plain.rownorm"},
       [](Net& net) {
         for (const int64_t length : {768, 20, 333}) {
           const ValueId y = net.op<ops::Normalize>(
               {.axes = {2}}, {net.input({3, net.symbol(1, 9), length}, kHalf)});
           net.output(net.bias(net.scale(y, 2), 2));
         }
       }},
      {"Attention",
       {"mma.attention/32*", "mma.attention/128x64"},
       [](Net& net) { attention(net, 128, 128, 64, false); }},
      {"MaskedDynamicAttention",
       {"mma.attention/64x64"},
       [](Net& net) { attention(net, net.symbol(1, 70), net.symbol(1, 300), 40, true); }},
  };
}

class FastKernels : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    GetParam().define(net_);
    // Beforehand, so that the reference has the same rounded weights.
    if (GetParam().weight_type) run_passes(net_, {.weight_type = GetParam().weight_type});
  }

  BuildOptions options(const std::string& target_name, const std::string& tactic) const {
    Target target = find_target(target_name, 0);
    target.gpu.multiprocessors = GetParam().multiprocessors;
    write_file(folder_ / "target.json", target_json(target).dump());
    return {.target = folder_ / "target.json", .precision = kHalf, .tactics = {tactic}};
  }

  template <class Steps>
  static bool uses(const Steps& steps, const std::string& pattern) {
    return std::any_of(steps.begin(), steps.end(), [&](const auto& step) {
      return fnmatch(pattern.c_str(), step.tactic.c_str(), 0) == 0;
    });
  }

  Net net_;
  TempFolder folder_;
};

TEST_P(FastKernels, MatchTheReference) {
  TARE_NEEDS_TARGET("cuda");
  const int sm = find_target("cuda", 0).gpu.sm;
  for (const std::string& tactic : GetParam().tactics) {
    if (tactic.starts_with("wgmma") && sm != 90) GTEST_SKIP() << "needs a Hopper GPU";
    if (tactic.starts_with("mma") && sm < 80) GTEST_SKIP() << "needs an Ampere GPU or later";
    std::vector<Engine::Step> steps;
    EXPECT_TRUE(conforms(net_, options("cuda", tactic), {.steps = &steps})) << tactic;
    EXPECT_TRUE(uses(steps, tactic)) << tactic;
  }
}

// A kernel that spills, or that ptxas serialises, would lose its place to another.
TEST_P(FastKernels, CompileCleanlyWithNoGpu) {
  if (TARE_HAS_CUDA == 0) GTEST_SKIP() << "this build is CPU-only";
  for (const std::string& tactic : GetParam().tactics) {
    build_engine(net_, folder_ / "engine", options("h100", tactic));
    EXPECT_TRUE(uses(open_engine(std::make_shared<File>(folder_ / "engine")).program.steps, tactic))
        << tactic;
  }
}

const auto kName = [](const auto& info) { return info.param.name; };
void PrintTo(const Case& value, std::ostream* out) { *out << value.name; }
INSTANTIATE_TEST_SUITE_P(Hopper, FastKernels, testing::ValuesIn(hopper_cases()), kName);
INSTANTIATE_TEST_SUITE_P(Others, FastKernels, testing::ValuesIn(other_cases()), kName);

}  // namespace
}  // namespace tare::test
