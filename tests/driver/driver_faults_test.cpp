// A failure at each point of a GPU engine's life, against a stand-in for the driver.
#include <gmock/gmock.h>

#include "base/failure.h"
#include "builder/targets.h"
#include "driver/stand_in.h"
#include "engine/engine_file.h"
#include "runtime/allocations.h"
#include "support/files.h"
#include "tare/engine.h"

namespace tare::test {
namespace {

using testing::HasSubstr;

View bytes_of(int buffer, const Dim& count, bool written = false) {
  return {.buffer = buffer, .shape = {count}, .strides = {1}, .written = written};
}

// It has resident and streamed weights, and a launch that follows the input's shape.
Program sample(bool streams_from_host) {
  Program program = {.target = find_target("h100", 0), .symbols = {{"n", 1, 16, 16}}};
  const Dim n = Dim::symbol(0, program.symbols[0]);
  program.inputs = {{"x", DataType::kUint8, {n}}};
  program.outputs = {{"y", DataType::kUint8, {n}}};
  program.buffers = {{"x", Space::kInput, 0, 16},
                     {"y", Space::kOutput, 0, 16},
                     {"w", Space::kWeights, 0, 64},
                     {"far", Space::kStreamed, 0, 64},
                     {"near", Space::kArena, 0, 64}};
  program.steps = {
      {.name = "fetch", .views = {bytes_of(3, 64), bytes_of(4, 64, true)}, .call = FetchCall{}},
      {.name = "layer",
       .views = {bytes_of(0, n), bytes_of(2, 64), bytes_of(4, 64), bytes_of(1, n, true)},
       .awaits = 0,
       .call = CudaCalls{{.grid = {n, 1, 1}, .threads = 32, .shared_bytes = 64}}}};
  program.code = {{false, "no code"}};
  program.arena_bytes = program.weight_bytes = program.streamed_bytes = 64;
  program.streams_from_host = streams_from_host;
  return program;
}

class DriverFaults : public testing::TestWithParam<bool> {
 protected:
  DriverFaults() {
    write_engine(path_, sample(GetParam()),
                 [](int, Sink& sink) { sink.write(std::array<std::byte, 64>()); });
    stand_in() = {};
  }

  static Status infer(Context& context, int64_t count) {
    std::array<std::byte, 16> room = {};
    const auto bytes = std::span(room).first(count);
    Status status = context.set_shape("x", {&count, 1});
    if (status) status = context.write("x", bytes);
    if (status) status = context.run();
    return status ? context.read("y", bytes) : status;
  }

  Status load_run_and_unload() const {
    const Result<Engine> engine = Engine::load(path_, {.check_free_memory = false});
    if (!engine) return engine.error();
    Result<Context> context = engine->create_context();
    if (!context) return context.error();
    return infer(*context, 3);
  }

  // The error for a failure of each call in turn.
  std::vector<Error> fail_each_call(CUresult failure, bool lasting) const {
    std::vector<Error> errors;
    for (int64_t count = 0;; ++count) {
      stand_in() = {.calls_until_failure = count, .failure = failure, .lasting = lasting};
      const Status status = load_run_and_unload();
      EXPECT_EQ(stand_in().objects, 0) << count;
      EXPECT_EQ(stand_in().pushed_contexts, 0) << count;
      // The last call is a destructor's, which has nobody to tell.
      if (status) {
        EXPECT_GT(count, 40);
        EXPECT_GT(stand_in().launches, 0);
        return errors;
      }
      errors.push_back(status.error());
    }
  }

  TempFolder folder_;
  std::string path_ = folder_ / "gpu.tare";
};

INSTANTIATE_TEST_SUITE_P(StreamingFrom, DriverFaults, testing::Bool(),
                         [](const auto& info) { return info.param ? "Host" : "File"; });

TEST_P(DriverFaults, AnyCallMayFailAndAllIsGivenBack) {
  for (const Error& error : fail_each_call(CUDA_ERROR_UNKNOWN, false)) {
    EXPECT_THAT(error.message, HasSubstr("a staged fault (error 999)"));
  }
}

TEST_P(DriverFaults, RunningOutOfMemoryMeansThatItDoesNotFit) {
  for (const auto& [code, message] : fail_each_call(CUDA_ERROR_OUT_OF_MEMORY, false)) {
    const bool at_start = message.find("no GPU") != std::string::npos;
    EXPECT_EQ(code, at_start ? ErrorCode::kUnavailable : ErrorCode::kDoesNotFit) << message;
  }
}

TEST_P(DriverFaults, AContextThatTareCreatesIsAsSmallAsTheBuildStated) {
  std::string warning;
  const LoadOptions options = {.on_warning = [&](std::string_view text) { warning = text; }};
  const Ledger built = unwrap(read_ledger(path_));
  const Ledger loaded = unwrap(Engine::load(path_, options)).ledger();
  EXPECT_EQ(stand_in().stack_bytes, 0);
  EXPECT_EQ(loaded.peak(), built.peak());
  EXPECT_EQ(loaded.total(Ledger::Memory::kHost), built.total(Ledger::Memory::kHost));
  EXPECT_EQ(warning, "");
  EXPECT_EQ(std::getenv("CUDA_DEVICE_MAX_CONNECTIONS"), nullptr);

  stand_in() = {.has_context = true};
  EXPECT_EQ(unwrap(Engine::load(path_, options)).ledger().peak(), built.peak() + (264 << 20));
  EXPECT_EQ(stand_in().stack_bytes, 1024);
  EXPECT_THAT(warning, HasSubstr("CUDA was started before"));
}

TEST_P(DriverFaults, TheStackOfAKernelThatTheDriverSpillsIsMadeAndCountedAtLoad) {
  stand_in().spilt_bytes = 128;
  EXPECT_EQ(unwrap(Engine::load(path_)).ledger().peak(),
            unwrap(read_ledger(path_)).peak() + (33 << 20));
  EXPECT_EQ(stand_in().stack_bytes, 128);
}

TEST_P(DriverFaults, AFaultThatLastsSaysToRestart) {
  EXPECT_THAT(fail_each_call(CUDA_ERROR_ILLEGAL_ADDRESS, true).back().message,
              HasSubstr("restart"));
}

TEST_P(DriverFaults, AContextWorksAgainAfterOneThatPasses) {
  Context context = unwrap(unwrap(Engine::load(path_)).create_context());
  int64_t count = 0;
  for (;; ++count) {
    stand_in().calls_until_failure = count;
    if (infer(context, 1 + count % 16)) break;
    const int64_t launches = stand_in().launches;
    ASSERT_TRUE(infer(context, 1 + count % 16)) << count;
    EXPECT_EQ(stand_in().launches, launches + 1);
  }
  EXPECT_GT(count, 5);
}

TEST_P(DriverFaults, AnyAllocationMayFailAndAllIsGivenBack) {
  ASSERT_TRUE(load_run_and_unload());
  int64_t count = 0;
  for (;; ++count) {
    fail_allocation_after(count);
    const Status status = load_run_and_unload();
    if (!fail_allocation_after(-1)) break;
    ASSERT_FALSE(status) << count;
    EXPECT_THAT(status.error().message, HasSubstr("out of memory")) << count;
    ASSERT_EQ(stand_in().objects, 0) << count;
  }
  EXPECT_GT(count, 50);
}

}  // namespace
}  // namespace tare::test
