// An engine whose views lie within their buffers may still ask an operation for the impossible.
#include <gtest/gtest.h>

#include "builder/builder.h"
#include "cpu/runtime/executor.h"
#include "support/harness.h"

namespace tare::test {
namespace {

class Damage : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    Net net;
    ValueId x = net.bias(net.conv(net.input({1, 3, 24, 24}), 16, {.size = 3, .pad = 1}));
    x = net.conv(net.conv(x, 16, {.size = 3, .groups = 16}), 32, {.size = 3});
    x = net.mean(net.upsample(net.max_pool(x, {.size = 2, .stride = 2}), 2), {2, 3});
    net.output(net.softmax(net.dense(net.reshape(x, {1, 32}), 10), 1));
    const TempFolder folder;
    build_engine(net, folder / "net.tare", {.target = "cpu", .threads = 1});
    sound = open_engine(std::make_shared<File>(folder / "net.tare")).program;
  }

  static std::string refusal(int step, const std::function<void(Step&, CpuCall&)>& damage) {
    Program program = sound;
    damage(program.steps[step], std::get<CpuCall>(program.steps[step].call));
    return failure_of([&] { cpu::check_steps(program); });
  }

  static void expect_refusal(int step, const std::function<void(Step&, CpuCall&)>& damage) {
    EXPECT_NE(refusal(step, damage).find("step '" + sound.steps[step].name + "' is damaged"),
              std::string::npos)
        << sound.steps[step].tactic;
  }

  static inline Program sound;
};

TEST_F(Damage, ASoundEngineIsAccepted) {
  EXPECT_EQ(refusal(0, [](Step&, CpuCall&) {}), "");
}

TEST_F(Damage, AnUnknownOperationIsNamed) {
  const std::string message = refusal(0, [](Step&, CpuCall& call) { call.operation = "conv.k99"; });
  EXPECT_NE(message.find("needs the operation 'conv.k99'"), std::string::npos) << message;
}

TEST_F(Damage, EveryStepIsChecked) {
  for (int i = 0; i < sound.steps.size(); ++i) {
    const Step& step = sound.steps[i];
    const auto& original = std::get<CpuCall>(step.call);
    const int output = original.inputs + original.operands;
    expect_refusal(i, [](Step&, CpuCall& call) { ++call.inputs; });
    if (!original.attributes.empty()) {
      expect_refusal(i, [](Step&, CpuCall& call) { call.attributes.clear(); });
    }
    expect_refusal(i, [&](Step& s, CpuCall&) {
      s.views[output].shape.emplace_back(2);
      s.views[output].strides.emplace_back(0);
    });
    if (step.has_scratch) {
      expect_refusal(i, [](Step& s, CpuCall&) { s.views.back().shape = {64}; });
    }
    if (original.operation.ends_with(".k16")) {
      expect_refusal(i, [](Step& s, CpuCall&) { s.views[1].shape[0] += -1; });
    }
    if (original.operands > 0) {
      expect_refusal(i, [&](Step& s, CpuCall&) { s.views[output - 1].shape[1] += -1; });
    }
  }
}

}  // namespace
}  // namespace tare::test
