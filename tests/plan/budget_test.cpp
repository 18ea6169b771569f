// Engines built under budgets, run, and compared with the references.
#include "builder/budget.h"

#include <unistd.h>

#include <random>

#include "base/failure.h"
#include "base/units.h"
#include "builder/alternatives.h"
#include "builder/builder.h"
#include "builder/targets.h"
#include "builder/together.h"
#include "engine/accounting.h"
#include "plan/random_graph.h"
#include "support/harness.h"

namespace tare::test {
namespace {

const BuildOptions kCpu = {.target = "cpu", .threads = 2};

BuildOptions within(int64_t budget, BuildOptions options = kCpu) {
  options.budget = budget;
  return options;
}

Engine engine_of(const plan::Plan& plan, const TempFolder& folder) {
  write_plan(folder / "engine.tare", plan);
  return unwrap(Engine::load(folder / "engine.tare"));
}

// What the plans of a test have made use of between them.
struct Coverage {
  std::string descriptions;
  bool has(const char* phrase) const { return descriptions.find(phrase) != std::string::npos; }
};

// Small graphs vanish beside a process, so this draws limits on the arena and on resident weights.
void check_random_plans(const Graph& graph, const BuildOptions& options, uint32_t seed, int plans,
                        Coverage& coverage) {
  std::mt19937 random(seed);
  const TempFolder folder;
  Job job(graph, options);
  const std::vector<Dims> symbols = trial_symbols(graph);
  const std::vector<Array> inputs = random_inputs(graph, symbols[seed % symbols.size()]);
  const std::vector<Array> expected = evaluate(graph, inputs);
  plan::Limits limits;
  for (int i = 0; i < plans; ++i) {
    const std::optional<plan::Candidate> found = job.planner().fastest_within(limits);
    if (!found) break;
    const std::string description = job.planner().describe(*found);
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, description));
    coverage.descriptions += description;
    const plan::Plan plan = job.finish([&](plan::Planner&) { return *found; });  // and checked
    EXPECT_LE(plan.program.arena_bytes, limits.arena);
    EXPECT_LE(plan.program.weight_bytes, limits.resident);
    EXPECT_TRUE(matches(run_poisoned(engine_of(plan, folder), inputs), expected,
                        options.precision == DataType::kFloat16 ? kFp16Tolerance : kFp32Tolerance));
    if (random() % 3 == 0 && limits.resident == plan::kUnlimited) {
      limits.resident = plan.program.weight_bytes * (50 + random() % 45) / 100;
      if (job.planner().fastest_within(limits)) continue;
      limits.resident = plan::kUnlimited;
    }
    limits.arena = plan.program.arena_bytes * (55 + random() % 40) / 100;
  }
}

TEST(RandomGraphs, EveryPlanMatchesTheReference) {
  Coverage coverage;
  const char* more = std::getenv("TARE_RANDOM_GRAPHS");
  for (uint32_t seed = 0; seed < (more != nullptr ? std::atoi(more) : 40); ++seed) {
    check_random_plans(random_graph(seed), kCpu, seed, 5, coverage);
  }
  for (const char* phrase : {"stripes", "at a time", "slices of weights", "streamed"}) {
    EXPECT_TRUE(coverage.has(phrase)) << phrase;
  }
}

TEST(RandomGraphs, ASampleMatchesOnTheGpu) {
  TARE_NEEDS_TARGET("cuda");
  Coverage coverage;
  for (uint32_t seed = 0; seed < 12; ++seed) {
    check_random_plans(random_graph(seed), {.target = "cuda"}, seed, 4, coverage);
  }
  EXPECT_TRUE(coverage.has("stripes") && coverage.has("streamed"));
}

TEST(Stripes, CutThroughTheGpusFusedLayers) {
  TARE_NEEDS_TARGET("cuda");
  const Window padded = {.size = 3, .pad = 1};
  const Window halving = {.size = 2, .stride = 2};
  Net net;
  ValueId x = net.max_pool(net.relu(net.conv(net.input({1, 3, 72, 40}), 16, padded)), halving);
  x = net.upsample(net.relu(net.conv(net.conv(x, 16, padded), 32)), 2);
  x = net.max_pool(net.relu(net.conv(x, 32, padded)), halving);
  net.output(net.conv(x, 2));

  const TempFolder folder;
  Target target = find_target("cuda", 0);
  target.gpu.multiprocessors = 2;  // so that layers this small are worth fusing
  write_file(folder / "target.json", target_json(target).dump());
  Coverage coverage;
  check_random_plans(net, {.target = folder / "target.json", .precision = DataType::kFloat16}, 1, 6,
                     coverage);
  EXPECT_TRUE(coverage.has("stripes")) << coverage.descriptions;
}

TEST(RandomGraphs, TheLedgerNeverPassesTheBudget) {
  for (uint32_t seed = 100; seed < 112; ++seed) {
    const Net net = random_graph(seed);
    Job free(net, kCpu);
    const int64_t least = budget_for(free.planner().smallest().peak(), 0);
    const int64_t budget = least - 40 * kKiB + std::mt19937(seed)() % (80 * kKiB);
    Job job(net, within(budget));
    const Result<plan::Plan> plan = guarded([&] { return plan_alone(job); });
    if (plan) {
      EXPECT_LE(budget_for(make_ledger(plan->program).peak(), 0), budget) << seed;
    } else {
      EXPECT_EQ(plan.error().code, ErrorCode::kDoesNotFit) << plan.error().message;
      EXPECT_LT(budget, least) << seed;
    }
  }
}

TEST(Skips, AreCopiedOrRecomputedWhenTheArenaIsSmall) {
  Coverage coverage;
  check_random_plans(small_unet(1, 48, 4), kCpu, 2, 8, coverage);
  EXPECT_TRUE(coverage.has("recomputed")) << coverage.descriptions;
}

TEST(Batches, AreSplitThoughTheirSizeIsChosenAtRunTime) {
  Net net;
  const Dim batch = net.symbol(1, 5);
  net = small_unet(batch, 24, 4, net);
  Job job(net, kCpu);
  const int64_t arena = job.planner().unbudgeted().fit.placement.bytes;
  const plan::Candidate split = job.planner().fastest_within({.arena = arena / 2}).value();
  const TempFolder folder;
  const Engine engine = engine_of(job.finish([&](plan::Planner&) { return split; }), folder);
  for (int64_t size = 1; size <= 5; ++size) {
    const std::vector<Array> inputs = random_inputs(net, Dims{size});
    EXPECT_TRUE(matches(run_poisoned(engine, inputs), evaluate(net, inputs))) << size;
  }
}

// Stripes keep their tensors in cache, so a processor that waits for memory has no reason to shun
// them.
TEST(NoBudget, SavesAsMuchWhenMemoryIsSlower) {
  const Net net = small_unet(1, 512, 32);
  const TempFolder folder;
  const auto arena = [&](double share_of_bandwidth) {
    Target target = find_target("cpu", 0);
    target.memory_bandwidth *= share_of_bandwidth;
    write_file(folder / "target.json", target_json(target).dump());
    Job job(net, {.target = folder / "target.json", .threads = 2});
    return job.planner().unbudgeted().fit.placement.bytes;
  };
  const int64_t usual = arena(1);
  for (const double share : {0.7, 0.5, 0.35}) EXPECT_LE(arena(share), usual * 11 / 10) << share;
}

int64_t named_budget(const std::string& refusal) {
  const size_t at = refusal.find("(--budget ");
  return at == std::string::npos ? 0 : std::stoll(refusal.substr(at + 10)) * kMiB;
}

TEST(Refusal, NamesTheSmallestBudgetThatWorks) {
  const Net net = small_unet(1, 256, 32);
  const TempFolder folder;
  const std::string path = folder / "unet.tare";
  const auto build_within = [&](int64_t budget) {
    return guarded([&] { return build_engine(net, path, within(budget)); });
  };
  const Result<Ledger> refused = build_within(kMiB);
  ASSERT_FALSE(refused);
  EXPECT_EQ(refused.error().code, ErrorCode::kDoesNotFit);
  const int64_t least = named_budget(refused.error().message);
  EXPECT_FALSE(build_within(least - kMiB));
  EXPECT_NE(access(path.c_str(), F_OK), 0);

  const Ledger ledger = unwrap(build_within(least));
  EXPECT_LE(ledger.peak() + ledger_margin(ledger.peak()), least);
  EXPECT_LT(ledger.total(Ledger::Memory::kHost, Ledger::Part::kActivations), 8 * kMiB);
}

TEST(Budget, LeavesTheReserveAlone) {
  BuildOptions options = within(50 * kMiB);
  options.reserve = 20 * kMiB;
  Job job(small_unet(1, 256, 32), options);
  EXPECT_LE(make_ledger(plan_alone(job).program).peak(), 26 * kMiB);
  options.budget = 21 * kMiB;
  Job tight(small_unet(1, 8, 4), options);
  EXPECT_NE(failure_of([&] { plan_alone(tight); }).find("20.0 MiB reserved"), std::string::npos);
  options.budget.reset();
  EXPECT_NE(failure_of([&] { Job(small_unet(1, 8, 4), options); }), "");
}

TEST(Frontier, EachBudgetGivesItsPlan) {
  const Net net = small_unet(1, 256, 32);
  Job job(net, kCpu);
  const std::vector<FrontierPoint> frontier = find_frontier(job, 2);
  ASSERT_GE(frontier.size(), 2);
  EXPECT_GT(frontier.back().seconds, frontier.front().seconds);
  for (const FrontierPoint& point : frontier) {
    Job again(net, within(point.budget));
    const Program program = plan_alone(again).program;
    double seconds = 0;
    for (const Step& step : program.steps) seconds += step.seconds;
    EXPECT_NEAR(seconds, point.seconds, 1e-4 * seconds);
    EXPECT_NEAR(make_ledger(program).peak(), point.peak, kMiB);
  }
}

TEST(Together, EnginesShareOneBudgetAndOneArena) {
  const auto plan_within = [](int64_t budget) {
    std::vector<Job> jobs;
    jobs.emplace_back(small_unet(1, 256, 16), within(budget));
    jobs.emplace_back(small_unet(1, 64, 64), within(budget));
    return plan_together(jobs);
  };
  const int64_t least = named_budget(failure_of([&] { plan_within(kMiB); }));
  for (int64_t budget : {least, least + 6 * kMiB}) {
    const std::vector<plan::Plan> plans = plan_within(budget);
    const Program& a = plans[0].program;
    const Program& b = plans[1].program;
    const int64_t sum = make_ledger(a).peak() + make_ledger(b).peak() - a.target.platform.process -
                        std::min(a.arena_bytes, b.arena_bytes);
    EXPECT_EQ(joint_ledger(plans).peak(), sum);
    EXPECT_LE(sum + ledger_margin(sum), budget);
  }
}

}  // namespace
}  // namespace tare::test
