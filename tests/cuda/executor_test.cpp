// The GPU's side of the runtime: its graph, its streams and its memory.
#if TARE_HAS_CUDA
#include <algorithm>

#include "builder/builder.h"
#include "builder/targets.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/probe.h"
#include "engine/accounting.h"
#include "engine/executor.h"
#include "support/harness.h"

namespace tare::test {
namespace {

Net two_layers(bool dynamic) {
  Net net;
  const ValueId x = net.input({dynamic ? net.symbol(1, 3) : Dim(3), 64, 12, 12});
  net.output(net.softmax(net.conv(net.relu(net.conv(x, 64, {3, 1, 1})), 16), 1));
  return net;
}

// As a budget would have it: every weight is fetched into the arena just before its step.
void stream_all_weights(EngineFile& engine, bool from_host) {
  Program& program = engine.program;
  std::swap(engine.weights, engine.streamed);
  std::swap(program.weight_bytes, program.streamed_bytes);
  program.streams_from_host = from_host;
  const int64_t window = round_up(program.arena_bytes, Engine::kAlignment);
  for (Step& step : std::exchange(program.steps, {})) {
    int64_t end = window;  // each step's weights overwrite those of the last
    for (View& view : step.views) {
      const Buffer stored = program.buffers[view.buffer];
      if (stored.space != Space::kWeights) continue;
      program.buffers.push_back({.space = Space::kStreamed, .offset = stored.offset});
      program.buffers.push_back({.offset = end});
      end += round_up(stored.bytes, Engine::kAlignment);
      view.buffer = static_cast<int>(program.buffers.size()) - 1;
      const View to = {.buffer = view.buffer, .shape = {stored.bytes}, .strides = {1}};
      View from = to;
      --from.buffer;
      step.awaits = static_cast<int>(program.steps.size());
      program.steps.push_back({.name = "fetch", .views = {from, to}, .call = FetchCall{}});
    }
    program.arena_bytes = std::max(program.arena_bytes, end);
    program.steps.push_back(std::move(step));
  }
}

class OnGpu : public testing::Test {
 protected:
  void SetUp() override { TARE_NEEDS_TARGET("cuda"); }

  std::string build(const Net& net) {
    build_engine(net, folder / "net.tare", {.target = "cuda", .precision = DataType::kFloat16});
    return folder / "net.tare";
  }

  static testing::AssertionResult is_right(Context& context, const Net& net, const Array& input) {
    const Array expected = evaluate(net, {&input, 1})[0];
    const Array actual(expected.type(), expected.dims());
    unwrap(context.read("y0", actual.bytes()));
    return matches(actual, expected, kFp16Tolerance);
  }

  TempFolder folder;
};

TEST_F(OnGpu, AlternatingBuffersGiveTheirOwnResultsAndLeaveMemoryFlat) {
  const Net net = two_layers(false);
  const Engine engine = unwrap(Engine::load(build(net)));
  Context context = unwrap(engine.create_context({.own_buffers = false}));
  std::vector<Array> inputs;
  std::vector<std::shared_ptr<std::byte>> buffers;
  const auto choose = [&](size_t side) {
    unwrap(context.bind("x0", buffers[2 * side].get()));
    unwrap(context.bind("y0", buffers[2 * side + 1].get()));
  };
  for (const uint32_t side : {0, 1}) {
    inputs.push_back(random_inputs(net, {}, side + 1)[0]);
    buffers.push_back(unwrap(engine.allocate(engine.inputs()[0].bytes)));
    buffers.push_back(unwrap(engine.allocate(engine.outputs()[0].bytes)));
    choose(side);
    unwrap(context.write("x0", inputs[side].bytes()));
  }

  const std::optional<int64_t> before = cuda::process_device_bytes(0);
  for (int i = 0; i < 1000; ++i) {
    choose(i % 2);
    unwrap(context.enqueue(nullptr));
  }
  for (const size_t side : {0, 1}) {
    choose(side);
    EXPECT_TRUE(is_right(context, net, inputs[side]));
  }
  EXPECT_EQ(cuda::process_device_bytes(0), before);
}

TEST_F(OnGpu, TwelveEnginesAddUpAsTheirLedgersSayAndGiveTheirMemoryBack) {
  Net net;
  net.output(net.dense(net.relu(net.dense(net.input({1024, 2048}), 4096)), 512));
  const std::string path = build(net);
  std::vector<Context> contexts;
  int64_t each = 0;
  const auto add_one = [&] {
    const Engine engine = unwrap(Engine::load(path));
    unwrap(contexts.emplace_back(unwrap(engine.create_context())).run());
    each = 0;
    for (const Ledger::Line& line : engine.ledger().lines) {
      const bool counts =
          line.memory == Ledger::Memory::kDevice && line.scope != Ledger::Scope::kProcess;
      each += counts ? line.bytes : 0;
    }
  };
  add_one();
  const std::optional<int64_t> one = cuda::process_device_bytes(0);
  if (!one) GTEST_SKIP() << "NVML does not list this process";
  while (contexts.size() < 12) add_one();
  const int64_t twelve = cuda::process_device_bytes(0).value();
  EXPECT_NEAR(twelve, *one + 11 * each, ledger_margin(twelve));
  contexts.pop_back();
  EXPECT_NEAR(twelve - cuda::process_device_bytes(0).value(), each, ledger_margin(0));
}

TEST_F(OnGpu, OneGraphFollowsShapesThatEmptyAStepAndFillItAgain) {
  Net net;
  const Dim rows = net.symbol(2, 6);
  const ValueId x = net.softmax(net.input({rows, 40}), 1);
  const ValueId tail = net.dense(net.slice(x, 0, 2, rows), 40);
  net.output(net.softmax(net.concat({net.dense(x, 40), tail}, 0), 0));
  const Engine engine = unwrap(Engine::load(build(net)));
  Context context = unwrap(engine.create_context());
  for (const int64_t size : {6, 2, 3, 2, 6}) {
    const Array input = random_inputs(net, Dims{size}, size)[0];
    unwrap(context.set_shape("x0", input.dims()));
    unwrap(context.write("x0", input.bytes()));
    unwrap(context.run());
    EXPECT_TRUE(is_right(context, net, input)) << size;
  }
}

TEST_F(OnGpu, RunsInsideTheCallersOwnGraph) {
  const Net net = two_layers(true);
  Context context = unwrap(unwrap(Engine::load(build(net))).create_context());
  const Array input = random_inputs(net, Dims{2})[0];
  unwrap(context.set_shape("x0", input.dims()));

  const cuda::Current current(cuda::primary_context(cuda::find_device(0)));
  const auto stream = cuda::make_stream();
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  TARE_CU(cuStreamBeginCapture, stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  unwrap(context.enqueue(stream.get()));
  TARE_CU(cuStreamEndCapture, stream.get(), &graph);
  TARE_CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
  const auto owners = std::pair(cuda::own(graph), cuda::own(executable));

  unwrap(context.write("x0", input.bytes()));
  TARE_CU(cuGraphLaunch, executable, stream.get());
  TARE_CU(cuStreamSynchronize, stream.get());
  EXPECT_TRUE(is_right(context, net, input));
}

TEST_F(OnGpu, ProfilingTimesEveryStepAndLeavesTheRightResults) {
  const Net net = two_layers(false);
  const Engine engine = unwrap(Engine::load(build(net)));
  Context context = unwrap(engine.create_context());
  const Array input = random_inputs(net, {})[0];
  unwrap(context.write("x0", input.bytes()));
  std::vector<float> milliseconds(engine.steps().size());
  unwrap(context.profile(milliseconds));
  EXPECT_GT(*std::min_element(milliseconds.begin(), milliseconds.end()), 0);
  EXPECT_TRUE(is_right(context, net, input));
  EXPECT_EQ(cuda::current_context(), nullptr) << "the caller had no context current";
}

TEST_F(OnGpu, StreamsWeightsFromTheHostAndFromTheFile) {
  Net net;  // the second layer takes two turns of the staging buffer
  net.output(net.dense(net.relu(net.bias(net.dense(net.input({2, 64}), 1500))), 1500));
  const std::string path = build(net);
  const Array input = random_inputs(net, {})[0];
  const Array expected = evaluate(net, {&input, 1})[0];
  for (const bool from_host : {true, false}) {
    EngineFile engine = open_engine(std::make_shared<File>(path));
    stream_all_weights(engine, from_host);
    const std::unique_ptr<Machine> machine = cuda::open_machine(engine, {});
    machine->load();
    const Array actual(expected.type(), expected.dims());
    const auto arena = machine->allocate(engine.program.arena_bytes);
    const auto x = machine->allocate(std::ssize(input.bytes()));
    const auto y = machine->allocate(std::ssize(actual.bytes()));
    std::byte* const ports[] = {x.get(), y.get()};
    const RunFrame frame = {{}, arena.get(), {ports, 1}, {ports + 1, 1}};
    const std::unique_ptr<Executor> executor = machine->make_executor();
    executor->prepare(frame);
    executor->upload(x.get(), input.bytes());
    std::vector<float> milliseconds(engine.program.steps.size());
    executor->profile(milliseconds);
    executor->run();
    executor->download(actual.bytes(), y.get());
    EXPECT_TRUE(matches(actual, expected, kFp16Tolerance)) << from_host;
  }
}

TEST_F(OnGpu, RefusesAnotherGpusEngineAMissingGpuAndTooMuchMemory) {
  EngineFile engine = open_engine(std::make_shared<File>(build(two_layers(false))));
  const auto says = [&](const char* words, int device) {
    const std::string message =
        failure_of([&] { cuda::open_machine(engine, {.device = device})->allocate(1LL << 45); });
    return testing::AssertionResult(message.find(words) != std::string::npos) << message;
  };
  EXPECT_TRUE(says("more is needed", 0));
  EXPECT_TRUE(says("no GPU number 99", 99));
  engine.program.target = find_target(engine.program.target.gpu.sm == 53 ? "h100" : "nano", 0);
  EXPECT_TRUE(says("the engine was built for", 0));
}

}  // namespace
}  // namespace tare::test
#endif
