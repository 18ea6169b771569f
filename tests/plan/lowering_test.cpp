// Lowering, placement and the checker, on a backend that runs nothing.
#include <random>

#include "base/failure.h"
#include "graph/ops/conv.h"
#include "graph/ops/elementwise.h"
#include "plan/lower/lower.h"
#include "plan/memory/arena.h"
#include "plan/memory/checker.h"
#include "plan/search/planner.h"
#include "support/harness.h"

namespace tare::test {
namespace {

// Convolutions demand channels last, in rows of 16 bytes. Elementwise steps may work in place.
class Picky final : public Backend {
 public:
  Needs needs(const Graph&, const Node& node) const override {
    if (node.op->as<ops::Conv>() == nullptr) return {};
    const Need need{.order = channels_last(4), .strict = true, .alignment = 16};
    return {.inputs = {need}, .outputs = {need}};
  }

  std::vector<Tactic> tactics(const Problem& problem) override {
    if (problem.op->as<ops::Conv>() == nullptr) {
      return {{.name = "any", .seconds = 1e-6, .may_overwrite = {0}}};
    }
    for (const Strided* tensor : {&problem.inputs[0], &problem.outputs[0]}) {
      EXPECT_EQ(tensor->strides[1], 1);
      EXPECT_EQ(tensor->strides[3].divisor() % 4, 0);
      EXPECT_EQ(tensor->alignment, 16);
    }
    return convolutions;
  }

  std::vector<Tactic> convolutions = {{.name = "conv", .seconds = 1e-3}};
};

Program program_of(const Graph& graph, Picky backend = {}, const plan::TacticRules& rules = {}) {
  plan::Plan plan = plan::lower(graph, backend, rules, {});
  plan::reuse_in_place(plan);
  plan::assign_offsets(plan.program,
                       plan::place_blocks(plan::arena_blocks(plan.program), plan::Effort::kQuick));
  plan::check_program(plan.program);
  return plan.program;
}

// The tactic of each step, a copy being "copy".
std::string steps_of(const Program& program) {
  std::string text;
  for (const Step& step : program.steps) {
    text += (text.empty() ? "" : " ") + (step.name.starts_with("copy") ? "copy" : step.tactic);
  }
  return text;
}

TEST(Lowering, ReadersShareOneCopyAndConcatTakesNone) {
  Net net;
  const ValueId x = net.input({1, 3, 8, 8});
  const ValueId inner = net.concat({net.conv(x, 4), net.conv(x, 8)}, 1);
  net.output(net.relu(net.conv(net.concat({net.conv(x, 4), inner}, 1), 4)));
  EXPECT_EQ(steps_of(program_of(net)), "copy conv conv conv conv any");
}

TEST(Lowering, AMisalignedPartOfAConcatIsCopied) {
  Net net;
  const ValueId x = net.relu(net.input({1, 4, 8, 8}));
  net.output(net.relu(net.conv(net.concat({net.conv(x, 3), net.conv(x, 5)}, 1), 4)));
  EXPECT_EQ(steps_of(program_of(net)), "any conv conv copy conv any");
}

TEST(Lowering, PortsAreReadAndWrittenThroughViews) {
  Net net;
  const Dim batch = net.symbol(1, 3);
  const ValueId x = net.transpose(net.input({batch, 8, 8, 4}), {0, 3, 1, 2});
  const auto head = [&] {
    return net.reshape(net.transpose(net.conv(x, 8), {0, 2, 3, 1}), {batch, 128, 4});
  };
  net.output(net.concat({head(), head()}, 1));
  const Program program = program_of(net);
  EXPECT_EQ(steps_of(program), "conv conv");
  EXPECT_EQ(program.arena_bytes, 0);
}

TEST(Lowering, DenseConnectionsGrowInOneBuffer) {
  Net net;
  std::vector<ValueId> features = {net.relu(net.input({1, 4, 8, 8}))};
  for (int i = 0; i < 4; ++i) features.push_back(net.conv(net.concat(features, 1), 4));
  net.output(net.relu(features.back()));
  EXPECT_EQ(steps_of(program_of(net)), "any conv conv conv conv any");
}

TEST(Lowering, AChainOfElementwiseStepsWorksInPlace) {
  Net net;
  ValueId x = net.input({1024});
  for (int i = 0; i < 5; ++i) x = net.relu(x);
  net.output(x);
  EXPECT_EQ(program_of(net).arena_bytes, 4096);
}

TEST(Lowering, OutputsThatNoStepComputesAreCopied) {
  Net net;
  const ValueId x = net.input({2, 3});
  const ValueId y = net.relu(x);
  for (ValueId output : {x, y, y, net.random({4}), net.slice(y, 1, 0, 0), net.slice(y, 1, 1, 3),
                         net.reshape(net.transpose(y, {1, 0}), {6}), net.concat({y, x, y}, 0)}) {
    net.output(output);
  }
  EXPECT_TRUE(conforms(net));
}

TEST(Choice, TakesTheSmallerOfTwoThatAreAsFast) {
  Net net;
  net.output(net.conv(net.input({1, 4, 8, 8}), 4));
  Picky backend;
  backend.convolutions = {{.name = "a.greedy", .seconds = 0.99, .scratch_bytes = 4096},
                          {.name = "a.lean", .seconds = 1},
                          {.name = "a.wide", .seconds = 0.5, .expands_weights = true},
                          {.name = "b.slow", .seconds = 2},
                          decline("b.never", "it says why")};
  const auto step_under = [&](const plan::TacticRules& rules) {
    return program_of(net, backend, rules).steps[1];
  };
  EXPECT_EQ(step_under({}).tactic, "a.lean");
  EXPECT_EQ(step_under({}).rivals.back().reason, "it says why");
  EXPECT_EQ(step_under({.may_expand_weights = true}).tactic, "a.wide");
  EXPECT_EQ(step_under({.patterns = {"b*"}}).tactic, "b.slow");
  EXPECT_EQ(step_under({.patterns = {"c*"}}).tactic, "a.lean");
}

TEST(Choice, ScratchIsTheFirstThingToGo) {
  Net net;
  net.output(net.conv(net.input({1, 4, 1, 1}), 4));
  Picky backend;
  backend.convolutions = {{.name = "greedy", .seconds = 1, .scratch_bytes = 8 << 20},
                          {.name = "lean", .seconds = 2}};
  plan::Planner planner(net, backend, {.target = {.fetch_bandwidth = 1e9}}, {});
  EXPECT_EQ(planner.describe(planner.unbudgeted()), "nothing");
  EXPECT_EQ(planner.describe(planner.fastest_within({.peak = 4 << 20}).value()), "leaner tactics");
}

TEST(Checker, FindsEachKindOfFault) {
  Net net;
  net.output(net.conv(net.conv(net.input({1, 4, 8, 8}), 4), 4));
  const Program sound = program_of(net);
  const auto fault_after = [&](const std::function<void(Program&)>& damage) {
    Program program = sound;
    damage(program);
    return failure_of([&] { plan::check_program(program); });
  };
  const std::pair<const char*, std::function<void(Program&)>> cases[] = {
      {"overlaps",
       [](Program& p) {
         const std::vector<View>& views = p.steps[1].views;
         p.buffers[views[2].buffer].offset = p.buffers[views[0].buffer].offset;
       }},
      {"outside its space", [](Program& p) { p.arena_bytes -= 64; }},
      {"outside a buffer", [](Program& p) { p.steps[1].views[0].offset = 4; }},
      {"nothing has written", [](Program& p) { std::swap(p.steps[1], p.steps[2]); }},
      {"writes to weights", [](Program& p) { p.steps[1].views[1].written = true; }},
      {"never written", [](Program& p) { p.steps.pop_back(); }},
      {"does not await", [](Program& p) { p.steps[0].call = FetchCall{}; }},
  };
  for (const auto& [words, damage] : cases) {
    EXPECT_NE(fault_after(damage).find(words), std::string::npos) << words;
  }
}

// A chain in which some values wait for a later reader.
std::vector<plan::Block> random_blocks(uint32_t seed, int count, int longest_wait) {
  std::mt19937 random(seed);
  std::vector<plan::Block> blocks;
  for (int step = 0; step < count; ++step) {
    const int wait = random() % 4 == 0 ? static_cast<int>(random() % longest_wait) : 0;
    blocks.push_back({step, step + 1 + wait, 64 * static_cast<int64_t>(1 + random() % 100)});
  }
  return blocks;
}

void expect_apart(std::span<const plan::Block> blocks, const plan::Placement& placed) {
  for (size_t a = 0; a < blocks.size(); ++a) {
    ASSERT_LE(placed.offsets[a] + blocks[a].bytes, placed.bytes);
    for (size_t b = a + 1; b < blocks.size() && blocks[b].first <= blocks[a].last; ++b) {
      ASSERT_TRUE(placed.offsets[a] + blocks[a].bytes <= placed.offsets[b] ||
                  placed.offsets[b] + blocks[b].bytes <= placed.offsets[a]);
    }
  }
}

TEST(Placement, IsSoundAndNearItsLowerBound) {
  for (uint32_t seed = 0; seed < 30; ++seed) {
    const std::vector<plan::Block> blocks = random_blocks(seed, 100, 12);
    const plan::Placement placed = plan::place_blocks(blocks, plan::Effort::kFull);
    EXPECT_LE(placed.bytes, placed.lower_bound * 103 / 100) << seed;
    expect_apart(blocks, placed);
  }
}

TEST(Placement, IsSoundWithHundredsAliveAtOnce) {
  const std::vector<plan::Block> blocks = random_blocks(1, 6000, 4000);
  const plan::Placement placed = plan::place_blocks(blocks, plan::Effort::kFull);
  EXPECT_LE(placed.bytes, placed.lower_bound * 110 / 100);
  expect_apart(blocks, placed);
}

}  // namespace
}  // namespace tare::test
