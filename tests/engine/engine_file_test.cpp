#include "engine/engine_file.h"

#include <cmath>
#include <cstring>
#include <random>

#include "base/failure.h"
#include "base/units.h"
#include "engine/accounting.h"
#include "engine/description.h"
#include "engine/views.h"
#include "support/harness.h"

namespace tare {
namespace {

using test::failure_of;

View bytes_of(int buffer, int64_t count, bool written = false) {
  return {.buffer = buffer, .shape = {count}, .strides = {1}, .written = written};
}

// A fetch and one step, with something in every field that the device has.
Program sample(Device device) {
  Program program = {
      .name = "sample", .builder = "by hand", .threads = 3, .budget = 0, .reserve = 5};
  program.target = {"board",
                    device,
                    4,
                    {87, 8, 1000, 2000, 3000, 12020, true},
                    {true, 11, 12, 13, 14, 15, 16, 17, 2 * kMiB},
                    1e9,
                    2e9,
                    3e9,
                    4e9};
  program.symbols = {{"batch", 1, 8, 4}};
  const Dim n = Dim::symbol(0, program.symbols[0]);
  const Dim half = max(floor_div(n * n, 16), min(n, 2));
  program.requirements = {{n % 2, 0, "an even layer"}};
  program.inputs = {{"x", DataType::kFloat32, {n, 4}}};
  program.outputs = {{"y", DataType::kFloat16, {half, 4}}};
  program.buffers = {{"x", Space::kInput, 0, 128, 1, 1},
                     {"y", Space::kOutput, 0, 32, 1, 1},
                     {"w", Space::kWeights, 256, 100, 1, 1},
                     {"far", Space::kStreamed, 0, 50, 0, 0},
                     {"near", Space::kArena, 256, 50, 0, 1}};
  program.arena_bytes = 512;
  program.arena_lower_bound = 50;
  program.weight_bytes = 400;
  program.streamed_bytes = 50;
  program.alternatives = {{"--fp16", "precision", 99, 0.5F}};

  Step step = {.name = "layer", .sources = {"a", ""}, .tactic = "plain", .awaits = 0};
  step.views = {{0, 0, DataType::kFloat32, {n, 4}, {4, 1}},
                bytes_of(2, 100),
                bytes_of(4, 50),
                {1, 0, DataType::kFloat16, {half, 4}, {4, 1}, true}};
  step.seconds = 0.25F;
  step.flops = 7;
  step.rivals = {{"slow", 0.5F, "slower"}};
  if (device == Device::kCpu) {
    Formula epilogue;
    const int result = epilogue.result();
    epilogue.apply(Fn::kMax, result, epilogue.real(-0.0F));
    step.call = CpuCall{"some.layout", {{"pads", {n - 1, 0}, {1.5F}}}, 3, 0, epilogue};
  } else {
    using Kind = CudaCall::Field::Kind;
    const TensorMapRecipe map = {0,  16, DataType::kFloat32, {4, n}, {16}, {4, 1}, {1, 1}, {},
                                 {}, 64};
    step.call = CudaCalls{
        CudaCall{0,
                 {n, 2, 1},
                 128,
                 1024,
                 true,
                 192,
                 {{Kind::kTensorMap, 0, 0}, {Kind::kPointer, 128, 3}, {Kind::kInt32, 136, 0, n}},
                 {map}}};
    program.code = {{true, std::string("a\0b", 3)}};
  }
  program.steps = {
      {.name = "fetch", .views = {bytes_of(3, 50), bytes_of(4, 50, true)}, .call = FetchCall{}},
      step};
  return program;
}

std::string file_of(const Program& program) {
  const test::TempFolder folder;
  write_engine(folder / "e", program, [&](int buffer, Sink& sink) {
    sink.write(std::vector(program.buffers[buffer].bytes, static_cast<std::byte>(buffer)));
  });
  return read_file(folder / "e", kMiB);
}

// Reads all of a file, as loading does.
EngineFile open_whole(std::string_view bytes, Purpose purpose = Purpose::kReport) {
  EngineFile engine =
      open_engine(std::make_shared<File>("e.tare", std::as_bytes(std::span(bytes))), purpose);
  std::array<std::byte, 96> buffer = {};
  read_section(*engine.file, engine.weights, buffer, {});
  read_section(*engine.file, engine.streamed, buffer, {});
  return engine;
}

std::string refusal(std::string_view bytes) {
  return failure_of([&] { open_whole(bytes); });
}

#define EXPECT_SAYS(message, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, message)

TEST(EngineFile, WritingWhatWasReadGivesTheSameBytes) {
  for (const Device device : {Device::kCpu, Device::kCuda}) {
    const std::string bytes = file_of(sample(device));
    EXPECT_EQ(file_of(open_whole(bytes).program), bytes);
  }
}

TEST(EngineFile, KeepsExpressionsCallsAndTheTarget) {
  const Program original = sample(Device::kCpu);
  const Program read = open_whole(file_of(original)).program;
  EXPECT_TRUE(read.outputs[0].shape == original.outputs[0].shape);
  EXPECT_EQ(read.budget, 0);
  EXPECT_EQ(make_ledger(read).text(), make_ledger(original).text());
  const auto& call = std::get<CpuCall>(read.steps[1].call);
  EXPECT_EQ(call.attributes[0].integers[0].at(Dims{6}), 5);
  EXPECT_TRUE(std::signbit(call.epilogue.terms[1].real));

  const Program gpu = open_whole(file_of(sample(Device::kCuda))).program;
  const auto& launch = std::get<CudaCalls>(gpu.steps[1].call).front();
  EXPECT_EQ(gpu.code[0].bytes, std::string("a\0b", 3));
  EXPECT_EQ(launch.grid[0].at(Dims{6}), 6);
  EXPECT_EQ(launch.maps[0].swizzle_bytes, 64);
  EXPECT_EQ(launch.fields[1].index, 3);
  EXPECT_EQ(gpu.target.gpu.cuda_version, 12020);
  EXPECT_EQ(gpu.target.platform.driver_device_exclusive, 16);
}

TEST(EngineFile, WeightsLieWhereTheirBuffersSay) {
  const std::string bytes = file_of(sample(Device::kCpu));
  const EngineFile engine = open_whole(bytes);
  EXPECT_EQ(engine.weights.offset % (64 * kKiB), 0);
  EXPECT_EQ(bytes.substr(engine.weights.offset, 400),
            std::string(256, 0) + std::string(100, 2) + std::string(44, 0));
  EXPECT_EQ(bytes.substr(engine.streamed.offset), std::string(50, 3));
}

TEST(EngineFile, RunningLeavesOutWhatOnlyReportsNeed) {
  const std::string bytes = file_of(sample(Device::kCpu));
  const Program lean = open_whole(bytes, Purpose::kRun).program;
  EXPECT_TRUE(lean.steps[1].rivals.empty() && lean.steps[1].sources.empty());
  EXPECT_EQ(make_ledger(lean).peak(), make_ledger(open_whole(bytes).program).peak());
}

// Every byte, but only a sample of the long gaps.
std::vector<size_t> places_in(const std::string& bytes) {
  std::vector<size_t> places;
  for (size_t at = 0, zeros = 0; at < bytes.size(); ++at) {
    zeros = bytes[at] == 0 ? zeros + 1 : 0;
    if (zeros < 64 || at % 251 == 0 || at % 4096 == 4095) places.push_back(at);
  }
  return places;
}

TEST(EngineFile, AFlippedBitIsRefusedWhereverItIs) {
  std::string bytes = file_of(sample(Device::kCuda));
  for (const size_t at : places_in(bytes)) {
    const auto bit = static_cast<char>(1 << at % 8);
    bytes[at] ^= bit;
    EXPECT_SAYS(refusal(bytes), at < 4 ? "not a tare engine" : "is damaged") << at;
    bytes[at] ^= bit;
  }
}

TEST(EngineFile, ACutOrLengthenedFileIsRefused) {
  const std::string bytes = file_of(sample(Device::kCpu));
  for (const size_t size : places_in(bytes)) {
    EXPECT_SAYS(refusal(bytes.substr(0, size)), size == 0  ? "is empty"
                                                : size < 4 ? "not a tare engine"
                                                           : "is cut short");
  }
  EXPECT_SAYS(refusal(bytes + '\0'), "1 bytes after its end");
}

// The checksum is no help against a file that was wrong when it was written.
TEST(EngineFile, AMangledDescriptionIsRefusedOrValid) {
  std::mt19937 random(1);
  int refused = 0;
  for (const Device device : {Device::kCpu, Device::kCuda}) {
    const std::vector<std::byte> good = encode_program(sample(device));
    for (int trial = 0; trial < 1500; ++trial) {
      std::vector<std::byte> bytes = good;
      for (int i = 0; i <= trial % 3; ++i) bytes[random() % bytes.size()] = std::byte(random());
      const Status status = guarded([&] {
        Program program = decode_program(bytes, Purpose::kReport);
        program.weight_bytes = 400;
        program.streamed_bytes = 50;
        validate_program(program);
        EXPECT_GE(make_ledger(program).peak(), 0);
      });
      refused += status ? 0 : 1;
      ASSERT_TRUE(status || status.error().code != ErrorCode::kInternal) << status.error().message;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(Validation, NamesWhatIsOutOfPlace) {
  const auto launch = [](Program& p) -> CudaCall& {
    return std::get<CudaCalls>(p.steps[1].call).front();
  };
  const std::vector<std::pair<std::function<void(Program&)>, const char*>> faults = {
      {[](Program& p) { p.buffers[4].offset = 500; }, "near: its size is 50, outside 0..12"},
      {[](Program& p) { p.buffers[4].last = 2; }, "near: its last step is 2, outside 0..1"},
      {[](Program& p) { p.buffers[2].offset = INT64_MAX; }, "w: its offset"},
      {[](Program& p) { p.buffers[0].offset = 1; }, "x: its port"},
      {[](Program& p) { p.steps[1].views[1].buffer = 5; }, "layer: a view's buffer"},
      {[](Program& p) { p.steps[1].views[1].offset = 1; }, "bytes 1 to 101 of 'w', which has 100"},
      {[](Program& p) { p.steps[1].views[1].strides = {-1}; }, "bytes -99 to 1"},
      {[](Program& p) { p.steps[1].views[1].strides = {INT64_MAX / 8}; }, "overflows"},
      {[](Program& p) { p.steps[1].views[1].strides = {}; }, "strides do not match"},
      {[](Program& p) { p.steps[1].views[1].written = true; }, "writes to weights"},
      {[](Program& p) { p.steps[1].views[2].buffer = 3; }, "read by a fetch"},
      {[](Program& p) { p.steps[0].views[1].shape = {49}; }, "one fixed run"},
      {[](Program& p) { p.steps[1].awaits = 1; }, "the step that it awaits"},
      {[](Program& p) { p.target.device = Device::kCpu; }, "a GPU's step"},
      {[&](Program& p) { launch(p).code = 1; }, "its kernel"},
      {[&](Program& p) { launch(p).fields[0].offset = 65; }, "an argument's offset"},
      {[&](Program& p) { launch(p).fields[1].index = 4; }, "an argument's view"},
      {[&](Program& p) { launch(p).maps[0].box = {1}; }, "do not match its rank"},
  };
  for (const auto& [spoil, message] : faults) {
    Program program = sample(Device::kCuda);
    spoil(program);
    EXPECT_SAYS(failure_of([&] { validate_program(program); }), message);
  }
}

TEST(Views, AreCheckedAtEachShape) {
  Program program = sample(Device::kCpu);
  EXPECT_EQ(failure_of([&] { check_views(program, Dims{2}); }), "");
  EXPECT_SAYS(failure_of([&] { check_views(program, Dims{3}); }), "an even layer needs");
  // Right at the top of the range, but a caller's buffer may be as small as the tensor.
  program.steps[1].views[0].shape[0] = 8;
  EXPECT_SAYS(failure_of([&] { check_views(program, Dims{2}); }), "of 'x', which has 32");
}

TEST(EngineFile, AFailedWriteLeavesTheOldFile) {
  const test::TempFolder folder;
  write_file(folder / "e", "old");
  const auto too_few = [](int /*buffer*/, Sink& sink) { sink.write(std::vector<std::byte>(7)); };
  EXPECT_SAYS(failure_of([&] { write_engine(folder / "e", sample(Device::kCpu), too_few); }),
              "'w' was planned at 100 bytes but has 7");
  EXPECT_EQ(read_file(folder / "e", 10), "old");
}

TEST(Ledger, BoundsTheMemoriesThatTheEngineRunsIn) {
  using enum Ledger::Memory;
  const Ledger cpu = make_ledger(sample(Device::kCpu));
  EXPECT_EQ(cpu.peak(), cpu.total(kHost));
  EXPECT_EQ(cpu.total(kHost, Ledger::Part::kPlatform), 11 + 2 * 12);
  EXPECT_EQ(cpu.total(kDevice), 0);

  Program program = sample(Device::kCuda);
  const Ledger jetson = make_ledger(program);
  EXPECT_EQ(jetson.peak(), jetson.total(kHost) + jetson.total(kDevice));
  EXPECT_EQ(jetson.total(kDevice, Ledger::Part::kIo), 2 * 256);
  program.target.gpu.shared_ram = false;
  EXPECT_EQ(make_ledger(program).peak(), jetson.total(kDevice));
  EXPECT_EQ(make_ledger(program, program.target.platform, false).peak(),
            jetson.total(kDevice) - 16 + 15);
}

}  // namespace
}  // namespace tare
