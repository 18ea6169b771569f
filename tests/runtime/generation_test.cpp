// State and generation through the C++ and C APIs. tests/flow holds them against ONNX Runtime.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "allocations.h"
#include "base/failure.h"
#include "runtime/sampler.h"
#include "support/harness.h"
#include "tare/c_api.h"
#include "tare/tare.h"

namespace tare {
namespace {

using testing::HasSubstr;

// Four tokens whose probabilities are 0.1, 0.4, 0.2 and 0.3, among many that are impossible.
std::vector<double> sampled_shares(const Sampling& sampling) {
  constexpr int kDraws = 4000;
  constexpr std::array<int, 4> kTokens = {3, 63, 64, 69};
  std::vector<float> logits(70, -INFINITY);
  for (int i = 0; i < 4; ++i) logits[kTokens[i]] = 7 + std::log(std::array{.1F, .4F, .2F, .3F}[i]);
  Sampler sampler(70);
  sampler.set(sampling);
  std::vector<double> counts(70);
  for (int i = 0; i < kDraws; ++i) counts.at(sampler.choose(logits)) += 1.0 / kDraws;
  return {counts[kTokens[0]], counts[kTokens[1]], counts[kTokens[2]], counts[kTokens[3]]};
}

TEST(Sampler, DrawsWithTheProbabilitiesThatAreLeft) {
  const auto near = [](std::vector<double> shares) {
    const double sum = std::accumulate(shares.begin(), shares.end(), 0.0);
    for (double& share : shares) share /= sum;
    return testing::Pointwise(testing::DoubleNear(0.025), shares);
  };
  EXPECT_THAT(sampled_shares({}), near({0, 1, 0, 0}));
  EXPECT_THAT(sampled_shares({.temperature = 1}), near({1, 4, 2, 3}));
  EXPECT_THAT(sampled_shares({.temperature = 0.5}), near({1, 16, 4, 9}));
  EXPECT_THAT(sampled_shares({.temperature = 1, .top_k = 3}), near({0, 4, 2, 3}));
  EXPECT_THAT(sampled_shares({.temperature = 1, .top_p = 0.65F}), near({0, 4, 0, 3}));
  EXPECT_THAT(sampled_shares({.temperature = 1, .top_k = 2, .top_p = 0.5}), near({0, 1, 0, 0}));
}

TEST(Sampler, RefusesLogitsThatAreNotNumbers) {
  std::vector<float> logits(200, 1);
  logits[100] = NAN;
  EXPECT_THAT(test::failure_of([&] { Sampler::likeliest(logits); }), HasSubstr("not numbers"));
}

class Kept : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { TARE_NEEDS_TARGET(GetParam()); }

  Engine built(const std::string& sample, const ImportOptions& options = {}) {
    const Network network = unwrap(Network::import(TARE_STORED "/0.2.0/" + sample, options));
    unwrap(build(network, path_, {.target = GetParam(), .threads = 2}));
    return unwrap(Engine::load(path_));
  }

  test::TempFolder folder_;
  std::string path_ = folder_ / "engine.tare";
};

TEST_P(Kept, StateLastsUntilItIsReset) {
  const Engine engine = built("state.onnx", {.states = {{"sum", "next"}}});
  EXPECT_EQ(engine.inputs().size(), 1);
  Context context = unwrap(engine.create_context());
  const auto run = [&](float x) {
    std::array<float, 2> values = {x, 10 * x};
    unwrap(context.write("x", std::as_bytes(std::span(values))));
    unwrap(context.run());
    unwrap(context.read("before", std::as_writable_bytes(std::span(values))));
    return values;
  };
  EXPECT_THAT(run(1), testing::ElementsAre(0, 0));
  EXPECT_THAT(run(2), testing::ElementsAre(1, 10));
  EXPECT_THAT(run(4), testing::ElementsAre(3, 30));
  unwrap(context.reset());
  EXPECT_THAT(run(8), testing::ElementsAre(0, 0));
}

TEST_P(Kept, GenerationAllocatesNothingAndDoesNotDependOnChunks) {
  const Engine engine =
      built("decoder.onnx", {.shapes = {{"input_ids", {{1, 1}, {1, 4}}}}, .context = 16});
  Generator generator = unwrap(Generator::create(engine));
  const Dims prompt = {5, 9, 33, 2, 41, 7, 19, 8, 1};
  std::array<std::array<int64_t, 7>, 2> made = {};
  const int64_t before = test::allocations();
  for (const size_t piece : {prompt.size(), size_t{3}}) {
    unwrap(generator.reset());
    unwrap(generator.set_sampling({.temperature = 2, .top_k = 20, .top_p = 0.9F, .seed = 3}));
    for (size_t at = 0; at < prompt.size(); at += piece) {
      unwrap(generator.feed(std::span(prompt).subspan(at, piece)));
    }
    for (int64_t& token : made[piece == 3]) token = unwrap(generator.next());
  }
  // A GPU's driver has a heap of its own.
  if (engine.device() == Device::kCpu) {
    EXPECT_EQ(test::allocations(), before);
  }
  EXPECT_EQ(made[0], made[1]);
  EXPECT_EQ(generator.room(), 0);
  EXPECT_THAT(generator.next().error().message, HasSubstr("--context"));
}

TEST_P(Kept, TheCApiGivesTheSameTokens) {
  Generator expected = unwrap(Generator::create(built("decoder.onnx")));
  const Dims prompt = {5, 9, 33};
  unwrap(expected.feed(prompt));

  tare_engine* engine = nullptr;
  tare_generator* generator = nullptr;
  ASSERT_EQ(tare_engine_load(path_.c_str(), 0, 0, &engine), TARE_OK);
  ASSERT_EQ(tare_generator_create(engine, &generator), TARE_OK);
  tare_engine_free(engine);
  EXPECT_EQ(tare_generator_encode(generator, prompt.data(), 3), TARE_INVALID_ARGUMENT);
  EXPECT_EQ(tare_generator_feed(generator, prompt.data(), 3), TARE_OK);
  EXPECT_EQ(tare_context_state_length(tare_generator_context(generator)), 3);
  for (int i = 0; i < 4; ++i) {
    int64_t token = -1;
    EXPECT_EQ(tare_generator_next(generator, &token), TARE_OK);
    EXPECT_EQ(token, unwrap(expected.next()));
  }
  EXPECT_EQ(tare_generator_length(generator), 7);
  tare_generator_free(generator);
}

TEST_P(Kept, ALoopAllocatesNothing) {
  const Engine engine = built("loop.onnx", {.bounds = {{"y", 8}}});
  Context context = unwrap(engine.create_context());
  const std::array<float, 4> x = {8, 0, 0, 0};
  const std::array<int64_t, 1> most = {8};
  unwrap(context.write("x", std::as_bytes(std::span(x))));
  unwrap(context.write("most", std::as_bytes(std::span(most))));
  const int64_t before = test::allocations();
  unwrap(context.run());
  const int64_t turns = unwrap(context.shape("rows"))[0];
  if (engine.device() == Device::kCpu) {
    EXPECT_EQ(test::allocations(), before);
  }
  EXPECT_EQ(turns, 3);
}

INSTANTIATE_TEST_SUITE_P(, Kept, testing::Values("cpu", "cuda"));

}  // namespace
}  // namespace tare
