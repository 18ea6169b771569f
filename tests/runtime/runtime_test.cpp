#include <fcntl.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/failure.h"
#include "base/process.h"
#include "base/units.h"
#include "builder/builder.h"
#include "engine/engine_file.h"
#include "graph/evaluate.h"
#include "runtime/allocations.h"
#include "support/harness.h"

namespace tare {
namespace {

using test::matches;

template <class T>
testing::AssertionResult refuses(const Result<T>& result, ErrorCode code, std::string_view part) {
  if (result) return testing::AssertionFailure() << "it succeeded";
  const Error& error = result.error();
  if (error.code == code && error.message.find(part) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << static_cast<int>(error.code) << ": " << error.message;
}

// A network of two inputs that share a batch of 1 to 4, built for the target under test.
class Runtime : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    TARE_NEEDS_TARGET(GetParam());
    const Dim batch = net_.symbol(1, 4);
    const ValueId x = net_.input({batch, 8, 12, 12});
    const ValueId skip = net_.input({batch, 16, 12, 12});
    const ValueId wide = net_.relu(net_.conv(x, 16, {.size = 3, .pad = 1}));
    const ValueId pooled =
        net_.max_pool(net_.apply(Fn::kAdd, {wide, skip}), {.size = 2, .stride = 2});
    net_.output(net_.softmax(net_.dense(net_.reshape(pooled, {batch, 16 * 36}), 10), 1));
    build_engine(net_, path_, {.target = GetParam(), .threads = 3});
    engine_ = unwrap(Engine::load(path_));
  }

  const std::string& input(int i) const { return engine_->inputs()[i].name; }
  const std::string& output() const { return engine_->outputs()[0].name; }

  std::vector<Array> inputs(int64_t batch, uint32_t seed = 1) const {
    return test::random_inputs(net_, Dims{batch}, seed);
  }

  Array run(Context& context, const std::vector<Array>& arrays) const {
    for (int i = 0; i < 2; ++i) {
      unwrap(context.set_shape(input(i), arrays[i].dims()));
      unwrap(context.write(input(i), arrays[i].bytes()));
    }
    unwrap(context.run());
    const Array result(DataType::kFloat32, {arrays[0].dims()[0], 10});
    unwrap(context.read(output(), result.bytes()));
    return result;
  }

  testing::AssertionResult runs_right(Context& context, int64_t batch, uint32_t seed = 1) const {
    const std::vector<Array> arrays = inputs(batch, seed);
    return matches(run(context, arrays), evaluate(net_, arrays)[0]);
  }

  // The same engine with a changed description.
  std::string altered(const std::function<void(Program&)>& change) const {
    const EngineFile file = open_engine(std::make_shared<File>(path_));
    Program program = file.program;
    change(program);
    write_engine(folder_ / "altered.tare", program, [&](int buffer, Sink& sink) {
      std::vector<std::byte> bytes(program.buffers[buffer].bytes);
      file.file->read(file.weights.offset + program.buffers[buffer].offset, bytes);
      sink.write(bytes);
    });
    return folder_ / "altered.tare";
  }

  test::Net net_;
  test::TempFolder folder_;
  std::string path_ = folder_ / "net.tare";
  std::optional<Engine> engine_;
};

INSTANTIATE_TEST_SUITE_P(On, Runtime, testing::Values("cpu", "cuda"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(Runtime, DescribesItsPortsAndFollowsTheirShapes) {
  EXPECT_EQ(engine_->inputs()[0].min, (Dims{1, 8, 12, 12}));
  EXPECT_EQ(engine_->outputs()[0].max, (Dims{4, 10}));
  EXPECT_EQ(engine_->outputs()[0].bytes, 160);
  Context context = unwrap(engine_->create_context());
  for (const int64_t batch : {4, 1, 3}) {
    EXPECT_TRUE(runs_right(context, batch));
    EXPECT_EQ(unwrap(context.shape(output()))[0], batch);
  }
}

TEST_P(Runtime, SaysWhatIsWrongWithACallAndStillWorks) {
  constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
  Context context = unwrap(engine_->create_context());
  std::vector<std::byte> bytes(161);
  EXPECT_TRUE(
      refuses(context.set_shape("nothing", Dims{1}), kInvalid, "no input called 'nothing'"));
  EXPECT_TRUE(refuses(context.set_shape(input(0), Dims{5, 8, 12, 12}), kInvalid,
                      "takes the shape 1..4x8x12x12, not 5x8x12x12"));
  EXPECT_TRUE(refuses(context.write(output(), bytes), kInvalid, "no input called"));
  EXPECT_TRUE(refuses(context.read(output(), bytes), kInvalid, "as float32 4x10 has 160"));
  EXPECT_TRUE(refuses(context.write(input(0), bytes, INT64_MAX), kInvalid, "do not fit"));
  EXPECT_TRUE(refuses(context.bind(output(), &bytes[4]), kInvalid, "aligned to 16"));
  EXPECT_TRUE(refuses(context.profile({}), kInvalid, "room for 0 times"));
  unwrap(context.set_shape(input(0), Dims{2, 8, 12, 12}));
  EXPECT_TRUE(refuses(context.run(), ErrorCode::kBadInput, "they must be the same"));
  EXPECT_TRUE(runs_right(context, 2));
}

TEST_P(Runtime, RunsOnTheCallersBuffers) {
  Context context = unwrap(engine_->create_context({.own_buffers = false}));
  EXPECT_TRUE(refuses(context.run(), ErrorCode::kInvalidArgument, "has no memory"));
  std::vector<std::shared_ptr<std::byte>> held;
  for (uint32_t round = 0; round < 2; ++round) {
    for (const std::string& port : {input(0), input(1), output()}) {
      held.push_back(unwrap(engine_->allocate(engine_->inputs()[1].bytes)));
      unwrap(context.bind(port, held.back().get()));
    }
    EXPECT_TRUE(runs_right(context, 4, round));
    EXPECT_EQ(unwrap(context.buffer(output())), held.back().get());
  }
  unwrap(context.bind(output(), nullptr));
  EXPECT_TRUE(refuses(context.run(), ErrorCode::kInvalidArgument, "has no memory"));
}

TEST_P(Runtime, EnginesThatTakeTurnsShareAnArena) {
  const int64_t bytes = engine_->arena_bytes();
  const std::shared_ptr<std::byte> memory = unwrap(engine_->allocate(bytes + 1));
  const std::span arena(memory.get(), bytes + 1);
  Context first = unwrap(engine_->create_context({.arena = arena}));
  Context second = unwrap(unwrap(Engine::load(path_)).create_context({.arena = arena}));
  for (uint32_t seed = 0; seed < 4; ++seed)
    EXPECT_TRUE(runs_right(seed % 2 ? first : second, 4, seed));
  EXPECT_TRUE(refuses(engine_->create_context({.arena = arena.first(bytes - 1)}),
                      ErrorCode::kInvalidArgument, "the engine needs"));
  EXPECT_TRUE(refuses(engine_->create_context({.arena = arena.subspan(1)}),
                      ErrorCode::kInvalidArgument, "aligned to 256"));
}

TEST_P(Runtime, ContextsOnFourThreadsGiveIdenticalResults) {
  const std::vector<Array> arrays = inputs(3);
  Context alone = unwrap(engine_->create_context());
  const Array expected = run(alone, arrays);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      Context context = unwrap(engine_->create_context());
      for (int round = 0; round < 10; ++round)
        EXPECT_TRUE(matches(run(context, arrays), expected, 0));
    });
  }
}

TEST_P(Runtime, AContextOutlivesItsEngineAndItsFile) {
  const std::string bytes = read_file(path_, 16 * kMiB);
  Context from_file = unwrap(unwrap(Engine::load(path_)).create_context());
  Context from_bytes =
      unwrap(unwrap(Engine::load(std::as_bytes(std::span(bytes)))).create_context());
  write_file(path_, "replaced, as a new build replaces it");
  EXPECT_TRUE(runs_right(from_file, 2));
  EXPECT_TRUE(runs_right(from_bytes, 2));
}

TEST_P(Runtime, RefusesDamagedWeights) {
  std::string bytes = read_file(path_, 16 * kMiB);
  bytes[open_engine(std::make_shared<File>(path_)).weights.offset + 1000] ^= 4;
  EXPECT_TRUE(
      refuses(Engine::load(std::as_bytes(std::span(bytes))), ErrorCode::kBadInput, "is damaged"));
}

TEST_P(Runtime, RefusesWhatIsNotFreeBeforeAllocatingIt) {
  const std::string path = altered([](Program& program) { program.arena_bytes = 8192 * kGiB; });
  EXPECT_TRUE(refuses(Engine::load(path), ErrorCode::kDoesNotFit, "is free"));
  EXPECT_TRUE(Engine::load(path, {.check_free_memory = false}));
  EXPECT_GT(unwrap(read_ledger(path)).peak(), 8192 * kGiB);
}

// The GPU's driver allocates as it pleases, so these are for the CPU.
class CpuRuntime : public Runtime {};
INSTANTIATE_TEST_SUITE_P(On, CpuRuntime, testing::Values("cpu"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(CpuRuntime, ChecksTheBudgetAgainstTheRealProcess) {
  const std::string path = altered([](Program& program) {
    program.target.platform.process = 0;
    program.budget = kMiB;
  });
  EXPECT_LT(unwrap(read_ledger(path)).peak(), kMiB);
  EXPECT_TRUE(refuses(Engine::load(path, {.exclusive = true}), ErrorCode::kDoesNotFit,
                      "over its budget of 1.0 MiB"));
  EXPECT_TRUE(Engine::load(path));  // the rest of the process is then somebody else's
}

TEST_P(CpuRuntime, AllocatesNothingOnceAContextExists) {
  const std::array<std::vector<Array>, 2> arrays = {inputs(4), inputs(1)};
  const std::shared_ptr<std::byte> own = unwrap(engine_->allocate(160));
  std::vector<float> times(engine_->steps().size());
  std::array<std::byte, 40> result = {};
  Context context = unwrap(engine_->create_context());

  const int64_t before = test::allocations();
  bool worked = true;
  for (int round = 0; round < 4; ++round) {
    for (int i = 0; i < 2; ++i) {
      const Array& array = arrays[round % 2][i];
      worked = worked && context.set_shape(input(i), array.dims()) &&
               context.write(input(i), array.bytes());
    }
    worked = worked && context.bind(output(), round < 2 ? own.get() : nullptr) && context.run() &&
             context.enqueue(nullptr) && context.profile(times) && context.shape(output()) &&
             context.buffer(output()) && context.read(output(), result);
  }
  EXPECT_EQ(test::allocations(), before);
  EXPECT_TRUE(worked);
  EXPECT_GT(before, 0);
}

TEST_P(CpuRuntime, NoticesItsFileBeingWrittenOver) {
  const std::string sound = read_file(path_, 16 * kMiB);
  std::string other = sound;
  other[open_engine(std::make_shared<File>(path_)).weights.offset + 1000] ^= 4;
  auto time = std::filesystem::last_write_time(path_);
  const auto copy_over = [&](const std::string& bytes) {
    std::ofstream(path_, std::ios::binary) << bytes;
    std::filesystem::last_write_time(path_, time += std::chrono::seconds(2));
  };
  Context context = unwrap(engine_->create_context());
  for (const std::string& bytes : {other, sound.substr(0, 100)}) {
    copy_over(bytes);
    EXPECT_TRUE(refuses(context.run(), ErrorCode::kBadInput, "was written over while in use"));
    copy_over(sound);
    EXPECT_TRUE(runs_right(context, 4));
  }
}

TEST_P(CpuRuntime, AForkedChildRunsAndFreesItsParentsContext) {
  std::optional<Context> context = unwrap(engine_->create_context());
  ASSERT_TRUE(runs_right(*context, 4));
  for (const bool runs : {false, true}) {
    const auto in_child = [&] {
      alarm(20);
      const bool is_right = !runs || runs_right(*context, 3);
      context.reset();
      _exit(is_right ? 0 : 1);
    };
    EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "");
  }
}

int open_descriptors() {
  int count = 0;
  for (int descriptor = 0; descriptor < 256; ++descriptor) count += fcntl(descriptor, F_GETFD) >= 0;
  return count;
}

TEST_P(CpuRuntime, AnyAllocationMayFailWhileLoading) {
  const auto load = [&]() -> Result<Context> {
    Result<Engine> engine = Engine::load(path_);
    if (!engine) return engine.error();
    return engine->create_context();
  };
  const int descriptors = open_descriptors();
  for (int64_t count = 0;; ++count) {
    test::fail_allocation_after(count);
    Result<Context> context = load();
    if (!test::fail_allocation_after(-1)) {
      EXPECT_GT(count, 50);
      EXPECT_TRUE(runs_right(*context, 1));
      break;
    }
    ASSERT_TRUE(refuses(context, ErrorCode::kDoesNotFit, "out of memory")) << count;
  }
  EXPECT_EQ(open_descriptors(), descriptors);
}

// Here for the sanitizers, which see any pointer that is formed past the last vector.
TEST(Softmax, StaysWithinTheTailOfALongRow) {
  test::Net net;
  net.output(net.softmax(net.input({2, 203}), 1));
  EXPECT_TRUE(test::conforms(net));
}

TEST(Weights, AreSharedByContextsAndGivenBackWithTheEngine) {
#ifdef TARE_SANITIZED
  GTEST_SKIP() << "a sanitizer's shadow and quarantine would count as resident memory";
#endif
  test::Net net;
  net.output(net.dense(net.input({1, 2048}), 2048));  // 16 MiB
  const test::TempFolder folder;
  build_engine(net, folder / "e", {.target = "cpu", .threads = 1});
  const int64_t before = resident_bytes();
  for (int round = 0; round < 3; ++round) {
    const Engine engine = unwrap(Engine::load(folder / "e"));
    std::vector<Context> contexts;
    for (int i = 0; i < 4; ++i)
      unwrap(contexts.emplace_back(unwrap(engine.create_context())).run());
    EXPECT_NEAR(resident_bytes() - before, 16 * kMiB, 4 * kMiB);
  }
  EXPECT_NEAR(resident_bytes() - before, 0, 4 * kMiB);
}

}  // namespace
}  // namespace tare
