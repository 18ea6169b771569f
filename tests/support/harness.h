// The one way in which engines are tested: build, load, run, and compare with the references.
//
//   TARE_NEEDS_TARGET("cuda");
//   EXPECT_TRUE(conforms(net, {.target = "cuda", .precision = DataType::kFloat16}));
#pragma once

#include <gtest/gtest.h>

#include "graph/graph.h"
#include "support/files.h"
#include "support/net.h"
#include "tare/build.h"
#include "tare/engine.h"

// Skips the test unless this machine can run engines for the target.
#define TARE_NEEDS_TARGET(target) \
  if (!::tare::test::can_run(target)) GTEST_SKIP() << "needs a GPU"

namespace tare::test {

bool can_run(std::string_view target);

// For Difference::worst: the error of any one element.
constexpr double kFp32Tolerance = 1e-4;
constexpr double kFp16Tolerance = 1e-2;

testing::AssertionResult matches(const Array& actual, const Array& expected,
                                 double tolerance = kFp32Tolerance);
testing::AssertionResult matches(std::span<const Array> actual, std::span<const Array> expected,
                                 double tolerance = kFp32Tolerance);

// The symbols at their greatest, at their least and in between; once if the graph has none.
std::vector<Dims> trial_symbols(const Graph& graph);

// Runs in an arena full of NaNs, so that reading what was never written shows.
std::vector<Array> run_poisoned(const Engine& engine, std::span<const Array> inputs);

struct Trial {
  double tolerance = 0;            // 0: by whether the graph or the options have float16
  std::vector<Dims> symbols = {};  // their values for each run; empty: trial_symbols()
  std::vector<Array> inputs = {};  // for a single run, in place of random ones
  // If set, these receive what was built.
  Ledger* ledger = nullptr;
  std::vector<Engine::Step>* steps = nullptr;
};

// An empty target means "cpu" here, and a CPU engine has two threads unless the options say.
testing::AssertionResult conforms(const Graph& graph, BuildOptions options = {},
                                  const Trial& trial = {});

// The message of the failure that `body` throws; empty if it throws none.
std::string failure_of(const std::function<void()>& body);

}  // namespace tare::test
