// The layer-by-layer API. Expected values are worked out by hand.
#include "tare/network.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "builder/builder.h"
#include "support/harness.h"

namespace tare {
namespace {

using Reals = std::vector<float>;

Reals ramp(size_t count) {
  Reals values(count);
  std::iota(values.begin(), values.end(), 1.0F);
  return values;
}

// A network with one input, which is fed 1, 2, 3...
class NetworkTest : public testing::Test {
 protected:
  Tensor input(const Dims& dims) { return network.input("x", fed = dims); }
  Tensor constant(const Dims& dims, const Reals& values) { return network.constant(dims, values); }

  testing::AssertionResult gives(const Tensor& y, const Dims& dims, const Reals& values) {
    network.output(fmt::format("y{}", outputs_++), y);
    const Array x = Array::of(fed, ramp(element_count(fed)));
    return test::matches(evaluate(graph_of(network), {&x, 1}).back(), Array::of(dims, values));
  }
  std::string error() const { return network.status() ? "" : network.status().error().message; }

  Network network;
  Dims fed;

 private:
  int outputs_ = 0;
};

TEST_F(NetworkTest, ConvolvesAndPools) {
  const Tensor x = input({1, 1, 3, 3});
  const Tensor ones = constant({1, 1, 2, 2}, {1, 1, 1, 1});
  EXPECT_TRUE(gives(conv(x, ones, constant({1}, {10})), {1, 1, 2, 2}, {22, 26, 34, 38}));
  EXPECT_TRUE(
      gives(conv(x, ones, {}, {.stride = {2}, .padding = {1}}), {1, 1, 2, 2}, {1, 5, 11, 28}));
  EXPECT_TRUE(gives(conv(x, ones, {}, {.dilation = {2, 1}}), {1, 1, 1, 2}, {18, 22}));
  EXPECT_TRUE(gives(conv_transpose(slice(x, 2, 0, 1), ones, {}, {.stride = {2}}), {1, 1, 2, 6},
                    {1, 1, 2, 2, 3, 3, 1, 1, 2, 2, 3, 3}));
  EXPECT_TRUE(gives(max_pool(x, {2}), {1, 1, 1, 1}, {5}));
  EXPECT_TRUE(gives(average_pool(x, {2}, {.padding = {1}}), {1, 1, 2, 2}, {1, 2.5, 5.5, 7}));
  EXPECT_TRUE(gives(mean(x, {-1}), {1, 1, 3, 1}, {2, 5, 8}));
}

TEST_F(NetworkTest, MultipliesAndNormalises) {
  const Tensor x = input({2, 2});
  const Tensor w = constant({1, 2}, {10, 1});
  const Tensor pair = constant({2}, {2, 4});
  EXPECT_TRUE(gives(matmul(w, x), {1, 2}, {13, 24}));
  EXPECT_TRUE(gives(linear(x, w, network.scalar(0.5F)), {2, 1}, {12.5, 34.5}));
  EXPECT_TRUE(gives(layer_norm(x, pair, pair, 0), {2, 2}, {0, 8, 0, 8}));
  EXPECT_TRUE(gives(batch_norm(x, pair, pair, pair, pair * pair, 0), {2, 2}, {1, 2, 3, 4}));
  const float low = 1 / (1 + std::exp(1.0F));
  EXPECT_TRUE(gives(softmax(x), {2, 2}, {low, 1 - low, low, 1 - low}));
  // With queries of 0, every key counts the same.
  const Tensor v = reshape(x, {1, 1, 2, 2});
  EXPECT_TRUE(gives(attention(v - v, v, v), {1, 1, 2, 2}, {2, 3, 2, 3}));
}

TEST_F(NetworkTest, DoesArithmeticAndMovesElements) {
  const Tensor x = input({1, 1, 2});
  const Tensor centred = (x - network.scalar(1.5F)) / network.scalar(0.5F);
  EXPECT_TRUE(gives(relu(centred) + leaky_relu(centred, 0.1F), {1, 1, 2}, {-0.1F, 2}));
  EXPECT_TRUE(gives(clip(centred, 0.25F, 0.5F), {1, 1, 2}, {0.25F, 0.5F}));
  EXPECT_TRUE(gives(sigmoid(centred), {1, 1, 2}, {0.268941F, 0.731059F}));
  EXPECT_TRUE(gives(gelu(centred), {1, 1, 2}, {-0.158655F, 0.841345F}));
  EXPECT_TRUE(gives(transpose(concat({x, centred}, 1), {0, 2, 1}), {1, 2, 2}, {1, -1, 2, 1}));
  EXPECT_TRUE(gives(resize(x, 2), {1, 1, 4}, {1, 1, 2, 2}));
  EXPECT_TRUE(gives(resize(x, 2, Interpolation::kLinear), {1, 1, 4}, {1, 1.25, 1.75, 2}));
}

TEST_F(NetworkTest, AddsAnyOperatorByName) {
  const Tensor x = input({4});
  EXPECT_TRUE(gives(layer("Pad", {x, network.integers({1, 0})}, {{"mode", "reflect"}}), {5},
                    {2, 1, 2, 3, 4}));
  EXPECT_TRUE(gives(layer("Clip", {x, {}, network.scalar(2)}), {4}, {1, 2, 2, 2}));
  EXPECT_TRUE(gives(layer_outputs("Split", 2, {x}, {{"axis", 0}})[1], {2}, {3, 4}));
}

TEST_F(NetworkTest, SplitsArithmeticThatOutgrowsOneFormula) {
  const Tensor x = input({40});
  std::vector<Tensor> parts;
  for (int i = 0; i < 40; ++i) parts.push_back(slice(x, 0, i, i + 1));
  EXPECT_TRUE(gives(layer("Sum", parts), {1}, {820}));
}

TEST_F(NetworkTest, CopiesConstantsUnlessTheyAreBorrowed) {
  Reals values = ramp(6000);
  const Tensor copied = network.constant({20, 300}, values);
  const Tensor borrowed =
      network.borrow({20, 300}, DataType::kFloat32, std::as_bytes(std::span(values)));
  values[301] = -1;
  const Tensor x = input({1});
  const auto corner = [&](const Tensor& all) { return slice(slice(all, 1, 1, 3), 0, 1, 3) * x; };
  EXPECT_TRUE(gives(corner(copied), {2, 2}, {302, 303, 602, 603}));
  EXPECT_TRUE(gives(corner(borrowed), {2, 2}, {-1, 303, 602, 603}));
}

TEST_F(NetworkTest, BuildsOneEngineForARange) {
  const Tensor x = network.dynamic_input("x", {{1, 2, 4, 4}, {3, 2, 9, 4}});
  network.name_next("stem");
  const Tensor y = relu(conv(x, constant({3, 2, 3, 3}, ramp(54)), {}, {.padding = {1}}));
  EXPECT_EQ(y.dims(), (Dims{-1, 3, -1, 4}));
  EXPECT_EQ(y.type(), DataType::kFloat32);
  network.output("y", reshape(y, {0, -1}));
  std::vector<Engine::Step> steps;
  EXPECT_TRUE(test::conforms(graph_of(network), {}, {.steps = &steps}));
  EXPECT_TRUE(std::any_of(steps.begin(), steps.end(),
                          [](const Engine::Step& step) { return step.name.starts_with("stem"); }));
}

TEST_F(NetworkTest, KeepsItsFirstErrorAndBuildReportsIt) {
  const Tensor x = input({1, 512, 1, 4, 4});
  network.name_next("fc6");
  const Tensor y = linear(x, constant({1, 8192}, Reals(8192)));
  EXPECT_FALSE(y);
  EXPECT_TRUE(y.dims().empty());
  network.output("y", layer("Nonsense", {relu(y)}));
  EXPECT_TRUE(error().starts_with("Linear 'fc6': its input 1x512x1x4x4 has 4 features")) << error();

  const test::TempFolder folder;
  const Result<Ledger> built = build(network, folder / "x.tare", {.target = "cpu"});
  ASSERT_FALSE(built);
  EXPECT_EQ(built.error().message, error());
  EXPECT_EQ(built.error().code, ErrorCode::kInvalidArgument);
}

TEST(NetworkMisuse, IsAnErrorAndNeverACrash) {
  using Misuse = std::function<void(Network&, const Tensor&)>;
  const std::vector<std::pair<std::string, Misuse>> cases = {
      {"needs 4 values",
       [](auto& net, auto&) {
         net.constant({2, 2}, Reals(3));
       }},
      {"cannot be",
       [](auto& net, auto&) {
         net.constant({-1, -1}, Reals(1));
       }},
      {"already one", [](auto& net, auto&) { net.input("x", {1}); }},
      {"rise in that order",
       [](auto& net, auto&) {
         net.dynamic_input("z", {{4}, {2}});
       }},
      {"is empty", [](auto& net, auto&) { net.output("y", {}); }},
      {"two networks", [](auto&, auto& x) { x + Network().input("x", {1}); }},
      {"no such operator", [](auto&, auto& x) { layer("Nonsense", {x}); }},
      {"attribute 'slope'",
       [](auto&, auto& x) {
         layer("Relu", {x}, {{"slope", 1}});
       }},
      {"input 2 is missing", [](auto&, auto& x) { layer("Add", {x}); }},
      {"input is missing",
       [](auto&, auto& x) {
         layer("Add", {{}, x});
       }},
      {"no axis 2", [](auto&, auto& x) { softmax(x, 2); }},
      {"cannot take the shape 4x-1",
       [](auto&, auto& x) {
         reshape(x, {4, -1});
       }},
      {"no outputs", [](auto&, auto&) {}},
  };
  for (const auto& [expected, misuse] : cases) {
    Network network;
    misuse(network, network.input("x", {2, 3}));
    const std::string message = test::failure_of([&] { graph_of(network); });
    EXPECT_NE(message.find(expected), std::string::npos) << expected << " / " << message;
  }
}

}  // namespace
}  // namespace tare
