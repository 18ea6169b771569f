// --tune: measuring on a GPU, and building from the measurements anywhere.
#include <thread>

#include "base/failure.h"
#include "builder/builder.h"
#include "builder/targets.h"
#include "cuda/cases.h"
#include "cuda/tune/tuner.h"
#include "support/harness.h"

namespace tare::test {
namespace {

class TuneFile : public testing::Test {
 protected:
  std::string refusal(std::string_view content) {
    write_file(path, content);
    const std::string message = failure_of([&] { cuda::Timings(path, target); });
    EXPECT_EQ(read_file(path, 1 << 20), content);
    return message;
  }

  TempFolder folder;
  std::string path = folder / "times.json";
  Target target = find_target("a100", 0);
};

TEST_F(TuneFile, RecordedTimesReplaceEstimatesAndBeatAllGuesses) {
  const Case& layer = find_case("conv_3x3");
  const Problem problem = layer.problem(layer.net());
  cuda::Timings timings(path, target);
  timings.add(cuda::describe(problem), "plain.conv/direct", {.microseconds = 5000});
  timings.add(cuda::describe(problem), "plain.conv/thin", {.rejected = "it \"spills\""});
  timings.save();

  const auto backend = cuda::make_backend({.target = target, .tuning = {.file = path}});
  int others = 0;
  for (const Tactic& tactic : backend->tactics(problem)) {
    if (tactic.name == "plain.conv/direct") {
      EXPECT_DOUBLE_EQ(tactic.seconds, 5e-3);
    } else if (tactic.name == "plain.conv/thin") {
      EXPECT_EQ(tactic.declined, "it \"spills\"");
    } else if (tactic.declined.empty()) {
      EXPECT_GT(tactic.seconds, 5e-3) << tactic.name;
      ++others;
    }
  }
  EXPECT_GT(others, 0);
}

TEST_F(TuneFile, ReadsTheFileHoweverItWasSavedAndRefusesOthersUntouched) {
  const std::string head = R"({"tare_tuning": 1, "gpu": "sm_80 with 108 multiprocessors",)";
  EXPECT_EQ(refusal("\xEF\xBB\xBF" + head + "\r\n \"problems\": {}}\r\n"), "");
  EXPECT_EQ(refusal(""), "");
  const auto npos = std::string::npos;
  EXPECT_NE(refusal(R"({"name": "x"})").find("not a tuning cache"), npos);
  EXPECT_NE(refusal(head).find("times.json"), npos);
  EXPECT_NE(refusal(head + R"("problems": {"p": {"t": {"us": -1}}}})").find("t: \"us\""), npos);
  EXPECT_NE(refusal(R"({"tare_tuning": 1, "gpu": "sm_90"})").find("times for sm_90"), npos);
}

TEST_F(TuneFile, KeepsTheTimesOfAllBuildsThatShareIt) {
  constexpr int kEach = 10;
  const auto build = [&](const std::string& problem) {
    cuda::Timings timings(path, target);
    for (int i = 0; i < kEach; ++i) {
      timings.add(problem, std::to_string(i), {.microseconds = 1});
      timings.save();
    }
  };
  {
    const std::jthread other(build, "theirs");
    build("ours");
  }
  const cuda::Timings both(path, target);
  for (const char* problem : {"ours", "theirs"}) {
    ASSERT_NE(both.find(problem), nullptr);
    EXPECT_EQ(both.find(problem)->size(), kEach);
  }
}

TEST_F(TuneFile, ResumesAndThenGivesTheSameEngineWithoutMeasuring) {
  TARE_NEEDS_TARGET("cuda");
  Net net;
  net.output(net.softmax(net.dense(net.input({net.symbol(1, 40), 96}), 64), 1));
  int warnings = 0;
  int reports = 0;
  BuildOptions options = {.target = "cuda", .tune = path, .tune_seconds = 0};
  options.on_tuning = [&](size_t, size_t) { ++reports; };
  options.on_warning = [&](std::string_view) { ++warnings; };
  build_engine(net, folder / "hurried.tare", options);
  EXPECT_EQ(warnings, 1);
  EXPECT_TRUE(cuda::Timings(path, find_target("cuda", 0)).empty());

  options.tune_seconds.reset();
  build_engine(net, folder / "first.tare", options);
  EXPECT_FALSE(cuda::Timings(path, find_target("cuda", 0)).empty());
  reports = 0;
  build_engine(net, folder / "second.tare", options);
  EXPECT_EQ(reports, 0);
  EXPECT_TRUE(read_file(folder / "first.tare", 1 << 24) ==
              read_file(folder / "second.tare", 1 << 24));
  EXPECT_TRUE(conforms(net, options));
}

}  // namespace
}  // namespace tare::test
