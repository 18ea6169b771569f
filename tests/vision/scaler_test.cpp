// Both scalers against a slow one, which has BT.601's and BT.709's printed coefficients.
#include <algorithm>
#include <cmath>
#include <random>

#include "builder/targets.h"
#include "cpu/instruction_sets.h"
#include "cuda/compile/compiler.h"
#include "support/harness.h"
#include "vision/pipeline/build/engine_cache.h"
#include "vision/pipeline/model.h"
#include "vision/preprocess/bands.h"

// The GPU's kernel as ordinary code, so that it is tested where there is no GPU too.
namespace emulated {
struct Index {
  int x = 0;
  int y = 0;
};
Index blockIdx, blockDim, threadIdx;
}  // namespace emulated
using emulated::blockDim, emulated::blockIdx, emulated::threadIdx;
#define __global__
#include "vision/preprocess/scale.cu"

namespace tare::test {
namespace {

using namespace vision;
using Colours = InferConfig::Colours;

enum class Layout : uint8_t { kNv12, kI420, kYuy2, kRgb, kBgra };

// Random samples. Each plane ends with its last one, so a sanitiser sees any read beyond that.
struct Noise {
  Noise(Layout layout, int width, int height, std::mt19937& random) : frame{width, height} {
    struct Place {
      int plane, offset, step, shift_x, shift_y;
    };
    static constexpr Place kPlaces[5][3] = {{{0, 0, 1, 0, 0}, {1, 0, 2, 1, 1}, {1, 1, 2, 1, 1}},
                                            {{0, 0, 1, 0, 0}, {1, 0, 1, 1, 1}, {2, 0, 1, 1, 1}},
                                            {{0, 0, 2, 0, 0}, {0, 1, 4, 1, 0}, {0, 3, 4, 1, 0}},
                                            {{0, 0, 3, 0, 0}, {0, 1, 3, 0, 0}, {0, 2, 3, 0, 0}},
                                            {{0, 2, 4, 0, 0}, {0, 1, 4, 0, 0}, {0, 0, 4, 0, 0}}};
    const auto& places = kPlaces[static_cast<int>(layout)];
    std::array<int, 3> row_bytes = {};
    for (const Place& p : places) {
      row_bytes[p.plane] =
          std::max(row_bytes[p.plane], p.offset + ((width - 1) >> p.shift_x) * p.step + 1);
    }
    for (int c = 0; c < 3; ++c) {
      const Place& p = places[c];
      const int stride = row_bytes[p.plane] + 5;
      std::vector<uint8_t>& plane = planes[p.plane];
      plane.resize(((height - 1) >> p.shift_y) * stride + row_bytes[p.plane]);
      for (uint8_t& sample : plane) sample = random();
      frame.components[c] = {&plane[p.offset], stride, p.step, p.shift_x, p.shift_y, p.plane};
    }
    if (layout == Layout::kNv12) frame.yuv = Frame::Yuv{};
    if (layout == Layout::kI420) frame.yuv = {0.2126F, 0.0722F};
    if (layout == Layout::kYuy2) frame.yuv = {.full_range = true};
  }

  std::array<std::vector<uint8_t>, 3> planes;
  Frame frame;
};

std::array<double, 3> rgb_of(const Frame& frame, const std::array<double, 3>& samples) {
  if (!frame.yuv) return samples;
  const double y = frame.yuv->full_range ? samples[0] : 1.164384 * (samples[0] - 16);
  const double u = samples[1] - 128;
  const double v = samples[2] - 128;
  if (frame.yuv->full_range) return {y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u};
  if (frame.yuv->red > 0.25F) {
    return {y + 1.596027 * v, y - 0.391762 * u - 0.812968 * v, y + 2.017232 * u};
  }
  return {y + 1.792741 * v, y - 0.213249 * u - 0.532909 * v, y + 2.112402 * u};
}

struct Case {
  Noise noise;
  InputFormat format;
  Placement placement;

  // tests/video/check_ultralytics.py holds these functions against OpenCV itself.
  std::array<double, 3> as_opencv(int x, int y) const {
    const auto& [from, to] = placement;
    const Taps across = taps_of(x, from.width, to.width, Sampling::kOpenCv);
    const Taps down = taps_of(y, from.height, to.height, Sampling::kOpenCv);
    std::array<double, 3> samples = {};
    for (int c = 0; c < 3; ++c) {
      const Frame::Component& each = noise.frame.components[c];
      const auto at = [&](int column, int row) {
        return each.row(from.top + row)[each.column(from.left + column)];
      };
      samples[c] = opencv_blend(at(across.first, down.first), at(across.second, down.first),
                                at(across.first, down.second), at(across.second, down.second),
                                opencv_weight(across.share), opencv_weight(down.share));
    }
    return samples;
  }

  std::array<double, 3> pixel_at(int x, int y) const {
    const auto& [from, to] = placement;
    if (x < to.left || x >= to.right() || y < to.top || y >= to.bottom())
      return {format.padding, format.padding, format.padding};
    const auto source = [&](int at, int old_size, int new_size) {
      const double centre = (at + 0.5) * old_size / new_size;
      return format.sampling != Sampling::kNearest ? std::clamp(centre - 0.5, 0.0, old_size - 1.0)
                                                   : std::floor(centre);
    };
    const double sx = from.left + source(x - to.left, from.width, to.width);
    const double sy = from.top + source(y - to.top, from.height, to.height);
    std::array<double, 3> samples = {};
    if (format.sampling == Sampling::kOpenCv) samples = as_opencv(x - to.left, y - to.top);
    for (auto row = static_cast<int>(sy);
         format.sampling != Sampling::kOpenCv && row <= std::ceil(sy); ++row) {
      for (auto column = static_cast<int>(sx); column <= std::ceil(sx); ++column) {
        for (int c = 0; c < 3; ++c) {
          const Frame::Component& each = noise.frame.components[c];
          samples[c] += (1 - std::abs(row - sy)) * (1 - std::abs(column - sx)) *
                        each.row(row)[each.column(column)];
        }
      }
    }
    const auto [r, g, b] = rgb_of(noise.frame, samples);
    if (format.colours == Colours::kGrey) return {0.299 * r + 0.587 * g + 0.114 * b};
    return format.colours == Colours::kBgr ? std::array{b, g, r} : std::array{r, g, b};
  }

  std::vector<float> expected() const {
    std::vector<float> input(format.count());
    const int pixels = format.width * format.height;
    for (int i = 0; i < pixels; ++i) {
      const std::array<double, 3> pixel = pixel_at(i % format.width, i / format.width);
      for (int c = 0; c < format.channels(); ++c) {
        const int at = format.channels_last ? i * format.channels() + c : c * pixels + i;
        const double mean = format.mean.empty() ? 0 : format.mean[at];
        input[at] = static_cast<float>(
            format.scale * (std::clamp(pixel[c], 0.0, 255.0) - format.offsets[c] - mean));
      }
    }
    return input;
  }

  std::vector<float> on_cpu() const {
    std::vector<float> input(format.count(), NAN);
    make_cpu_scaler(format)->scale(noise.frame, placement, input.data());
    return input;
  }

  // To a five-hundredth of one of the 255 levels.
  testing::AssertionResult agree(std::span<const float> got, std::span<const float> wanted) const {
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (std::abs(got[i] - wanted[i]) <= 0.002F * format.scale) continue;
      return testing::AssertionFailure() << "at " << i << ": " << got[i] << ", not " << wanted[i];
    }
    return testing::AssertionSuccess();
  }
};

Case random_case(int seed, int largest_frame = 90, int largest_input = 50) {
  std::mt19937 random(seed);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  const auto heads = [&] { return random() % 2 == 0; };
  const int width = up_to(seed % 7 == 0 ? 4 : largest_frame);
  const int height = up_to(largest_frame);
  Case made = {{static_cast<Layout>(seed % 5), width, height, random},
               {up_to(largest_input),
                up_to(largest_input),
                static_cast<Colours>(seed % 3),
                heads(),
                static_cast<Sampling>(random() % 3),
                1.0F / 128,
                {104, 117, 123}}};
  if (seed % 2 == 0) made.format.padding = kLetterboxGrey;
  if (seed % 4 == 0) made.format.mean.resize(made.format.count());
  for (uint8_t& mean : made.format.mean) mean = random();
  Rect box = {0, 0, width, height};
  if (heads()) {
    box = {up_to(width) - 1, up_to(height) - 1};
    box.width = up_to(width - box.left);
    box.height = up_to(height - box.top);
  }
  const bool keep_aspect = heads();
  made.placement = place(box, {0, 0, width, height}, made.format, keep_aspect, heads());
  return made;
}

TARE_ON_EACH_INSTRUCTION_SET(CpuScaler);

TEST_P(CpuScaler, MatchesTheReference) {
  for (int seed = 0; seed < 210; ++seed) {
    const Case trial = random_case(seed);
    ASSERT_TRUE(trial.agree(trial.on_cpu(), trial.expected())) << "seed " << seed;
  }
}

TEST(ScalingKernel, MatchesTheReferenceWhenEmulatedInBands) {
  int launches = 0;
  for (int seed = 0; seed < 210; ++seed) {
    const Case trial = random_case(seed);
    std::vector<float> input(trial.format.count(), NAN);
    std::vector<uint8_t> staging(1024);
    const auto address = [](const void* data) { return reinterpret_cast<int64_t>(data); };
    const auto launch = [&](std::span<const Upload> uploads, const ScaleJob& job) {
      std::fill(staging.begin(), staging.end(), 0);
      for (const Upload& each : uploads) {
        for (int64_t row = 0; row < each.rows; ++row) {
          const int64_t at = each.to - address(staging.data()) + row * each.row_bytes;
          ASSERT_LE(at + each.row_bytes, std::ssize(staging));
          std::copy_n(each.from + row * each.stride, each.row_bytes, &staging[at]);
        }
      }
      for (threadIdx.y = 0; threadIdx.y < 56; ++threadIdx.y) {
        for (threadIdx.x = 0; threadIdx.x < 56; ++threadIdx.x) kernel(job);
      }
      ++launches;
    };
    for_each_band(trial.noise.frame, trial.placement, trial.format,
                  {address(staging.data()), std::ssize(staging), address(trial.format.mean.data()),
                   address(input.data())},
                  launch);
    ASSERT_TRUE(trial.agree(input, trial.expected())) << "seed " << seed;
  }
  EXPECT_GT(launches, 2 * 210);
}

TEST(ScalingKernel, CompilesForOrinAndNano) {
  for (const char* name : {"sm_87", "sm_53"}) {
    Target target = find_target(name, 0);
    target.gpu.cuda_version = 0;
    const auto nvrtc = guarded([&] { return cuda::Compiler({target}).version(); });
    if (!nvrtc) GTEST_SKIP() << nvrtc.error().message;
    EXPECT_NE(vision_kernels(target).score_filter.find("kernel"), std::string::npos) << name;
  }
}

TEST(ScalingKernel, MatchesTheCpuOnGpu) {
  TARE_NEEDS_TARGET("cuda");
  constexpr int kLargest = 640;
  // An engine whose input and output are the device's memory for the test.
  Network network("copy");
  network.output("y", network.input("x", {3 * kLargest * kLargest}) * network.scalar(1));
  const TempFolder folder;
  unwrap(build(network, folder / "copy.tare", {.target = "cuda"}));
  Context context = unwrap(unwrap(Engine::load(folder / "copy.tare")).create_context());
  const std::string code = vision_kernels(find_target("cuda", 0)).scale;

  for (int seed = 0; seed < 240; ++seed) {
    // The last are larger than the staging buffer.
    const Case trial = seed < 210 ? random_case(seed) : random_case(seed, 3840, kLargest);
    const std::unique_ptr<Scaler> scaler = make_gpu_scaler(trial.format, code, 0);
    scaler->scale(trial.noise.frame, trial.placement,
                  static_cast<float*>(unwrap(context.buffer("x"))));
    scaler->wait();
    unwrap(context.run());
    std::vector<float> input(trial.format.count());
    unwrap(context.read("y", std::as_writable_bytes(std::span(input))));
    ASSERT_TRUE(trial.agree(input, trial.on_cpu())) << "seed " << seed;
  }
}

// Three objects in batches of two, through a network that doubles its input.
void check_batches(const std::string& target, const Kernels& code) {
  Network network("double");
  network.output("y",
                 network.dynamic_input("x", {{1, 3, 9, 11}, {2, 3, 9, 11}}) * network.scalar(2));
  const TempFolder folder;
  unwrap(build(network, folder / "double.tare", {.target = target}));
  const Warn warn = [](std::string_view text) { ADD_FAILURE() << text; };
  const InferConfig config = parse_infer_config(
      "[property]\nnetwork-type=100\noutput-tensor-meta=1\nprocess-mode=2\nscaling-filter=1", "",
      {}, warn);
  Model model(config, unwrap(Engine::load(folder / "double.tare")), {}, code, warn);

  std::mt19937 random(1);
  Case trial = {{Layout::kNv12, 64, 48, random}, InputFormat::of(config, 11, 9)};
  trial.format.scale = 2;
  Picture picture = {trial.noise.frame};
  for (const Rect& box : {Rect{0, 0, 20, 20}, {30, 10, 34, 38}, {6, 8, 4, 2}}) {
    picture.regions.push_back({box});
  }
  model.run({&picture, 1});
  EXPECT_EQ(model.runs(), 2);
  for (const Region& object : std::span(picture.regions).subspan(1)) {
    trial.placement = {object.box, {0, 0, 11, 9}};
    const std::span<const uint8_t> bytes = object.tensors.at(0).values.data;
    ASSERT_EQ(bytes.size(), trial.format.count() * sizeof(float));
    EXPECT_TRUE(trial.agree({reinterpret_cast<const float*>(bytes.data()), bytes.size() / 4},
                            trial.expected()));
  }
}

TEST(Model, GivesEachObjectItsPartOfABatch) { check_batches("cpu", {}); }

TEST(Model, GivesEachObjectItsPartOfABatchOnGpu) {
  TARE_NEEDS_TARGET("cuda");
  check_batches("cuda", vision_kernels(find_target("cuda", 0)));
  check_batches("cuda", {});
}

// The network's table is its input, whose planes are taken for the fields of a pose: a box, three
// scores and two points.
TEST(Model, FindsTheSameInFramesOnTheGpuAndThroughTheScoreFilter) {
  TARE_NEEDS_TARGET("cuda");
  constexpr int kWidth = 55;
  constexpr int kHeight = 26;
  constexpr int64_t kFields = 13;
  Network network("table");
  const Tensor x = network.dynamic_input("x", {{1, 3, kHeight, kWidth}, {3, 3, kHeight, kWidth}});
  const std::vector<float> sizes = {55, 26, 9, 9, 1, 1, 1, 55, 26, 1, 55, 26, 1};
  network.output("y", reshape(x, {0, kFields, 330}) * network.constant({kFields, 1}, sizes));
  const TempFolder folder;
  unwrap(build(network, folder / "table.tare", {.target = "cuda"}));
  const Engine engine = unwrap(Engine::load(folder / "table.tare"));

  Network bytes("bytes");  // for a frame on the GPU
  bytes.output("y", bytes.input("x", {kWidth * kHeight}) * bytes.scalar(1));
  unwrap(build(bytes, folder / "bytes.tare", {.target = "cuda"}));
  Context memory = unwrap(unwrap(Engine::load(folder / "bytes.tare")).create_context());

  const Warn warn = [](std::string_view text) { ADD_FAILURE() << text; };
  const Export pose = {
      .task = Export::Task::kPose, .names = {"a", "b", "c"}, .points = 2, .point_fields = 3};
  const InferConfig config = config_of_export(pose, "", {{"pre-cluster-threshold", "0.9"}}, warn);
  Model plain(config, engine, {}, {}, warn);
  Model sifting(config, engine, {}, vision_kernels(find_target("cuda", 0)), warn);
  std::mt19937 random(1);
  for (const int levels : {1, 235, 256, 240}) {  // so none pass, a few, and many more than before
    std::vector<uint8_t> pixels(size_t{3} * 3 * kWidth * kHeight);
    for (uint8_t& sample : pixels) sample = random() % levels;
    std::vector<Picture> expected;
    for (size_t i = 0; i < 3; ++i)
      expected.push_back(
          {Frame::of(Frame::Format::kRgb, &pixels[i * pixels.size() / 3], kWidth, kHeight)});
    std::vector<Picture> got = expected;
    unwrap(memory.write("x", std::as_bytes(std::span(pixels).first(pixels.size() / 3))));
    got[0].frame = Frame::of(Frame::Format::kRgb, unwrap(memory.buffer("x")), kWidth, kHeight);
    got[0].frame.memory = Device::kCuda;
    plain.run(expected);
    sifting.run(got);
    for (size_t i = 0; i < 3; ++i) {
      EXPECT_EQ(expected[i].regions.size() > 1, levels > 1);
      EXPECT_EQ(record_of(got[i].regions), record_of(expected[i].regions)) << levels;
    }
  }
}

TEST(Placement, IsNvinfers) {
  const InputFormat square = {416, 416};
  const Rect frame = {0, 0, 1920, 1080};
  EXPECT_EQ(place(frame, frame, square, false, true).to, (Rect{0, 0, 416, 416}));
  EXPECT_EQ(place(frame, frame, square, true, false).to, (Rect{0, 0, 416, 234}));
  EXPECT_EQ(place(frame, frame, square, true, true).to, (Rect{0, 91, 416, 234}));
  EXPECT_EQ(place({0, 0, 100, 300}, frame, square, true, true).to, (Rect{139, 0, 138, 416}));
  EXPECT_EQ(place({3, 4, 11, 7}, frame, square, false, false).from, (Rect{4, 4, 10, 6}));
  EXPECT_EQ(place({11, 1061, 20, 19}, frame, square, false, false).from, (Rect{12, 1062, 20, 18}));
  EXPECT_EQ(place({9, 9, 1, 2}, frame, square, false, false).from, (Rect{9, 10, 1, 2}));
}

}  // namespace
}  // namespace tare::test
