// streams ENGINE CONFIG: frames a second from 1080p NV12 to tracked boxes, with a stream for each
// picture of the engine's batch, beside the bare engine's rate. With no arguments: the tracker's
// time.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>

#include "tare/engine.h"
#include "tare/vision.h"

namespace {

using namespace tare;
using namespace tare::vision;

constexpr int kWidth = 1920;
constexpr int kHeight = 1080;
constexpr int64_t kFrameBytes = int64_t{kWidth} * kHeight * 3 / 2;

template <class T>
T checked(Result<T> result) {
  if (!result) {
    std::fprintf(stderr, "error: %s\n", result.error().message.c_str());
    std::exit(1);
  }
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

// The mean over two seconds, after a call that is not timed.
template <class Body>
double seconds_of(Body body) {
  using Clock = std::chrono::steady_clock;
  body();
  const Clock::time_point start = Clock::now();
  int calls = 0;
  for (; Clock::now() - start < std::chrono::seconds(2); ++calls) body();
  return std::chrono::duration<double>(Clock::now() - start).count() / calls;
}

// They walk to and fro, and so cross one another.
void time_tracker() {
  constexpr int kObjects = 100;
  Tracker tracker = checked(Tracker::create());
  Picture picture = {.frame = {kWidth, kHeight}, .examined = true};
  picture.regions.resize(1 + kObjects, {.parent = 0, .detection = {1, 0, "person", 0.8F}});
  int frame = 0;
  const double seconds = seconds_of([&] {
    for (int i = 0; i < kObjects; ++i) {
      const int along = (i * 677 + frame * (2 + i % 5)) % (2 * kWidth);
      picture.regions[1 + i].box = {std::abs(along - kWidth), i * 9, 50, 120};
    }
    ++frame;
    checked(tracker.update(picture));
  });
  std::printf("tracker: %.3f ms for %d objects\n", 1000 * seconds, kObjects);
}

void time_streams(const std::string& engine_path, const std::string& config) {
  const Engine engine = checked(Engine::load(engine_path));
  const Port& input = engine.inputs()[0];
  const auto streams = static_cast<int>(input.max[0]);
  Context context = checked(engine.create_context());
  const double bare = seconds_of([&] { checked(context.run()); });
  std::printf("bare engine: %.0f frames/s\n", streams / bare);

  std::vector<std::byte> on_host(streams * kFrameBytes);
  std::mt19937 random(1);
  for (std::byte& sample : on_host) sample = static_cast<std::byte>(random());
  // The engine's own input serves as memory on its device.
  checked(context.write(input.name, on_host));
  auto* const on_device = static_cast<std::byte*>(checked(context.buffer(input.name)));

  const Overrides overrides = {{"model-engine-file", engine_path},
                               {"prefer-engine", "1"},
                               {"batch-size", std::to_string(streams)}};
  Pipeline pipeline = checked(Pipeline::open({checked(ModelConfig::read(config, overrides))}));
  for (const Device memory : {engine.device(), Device::kCpu}) {
    Tracker tracker = checked(Tracker::create({}, streams));
    size_t objects = 0;
    const double seconds = seconds_of([&] {
      std::vector<Picture> pictures;
      for (int i = 0; i < streams; ++i) {
        std::byte* const first = memory == Device::kCpu ? on_host.data() : on_device;
        pictures.push_back(
            {.frame = Frame::of(Frame::Format::kNv12, first + i * kFrameBytes, kWidth, kHeight),
             .source = i});
        pictures.back().frame.memory = memory;
      }
      checked(pipeline.run(pictures));
      objects = 0;
      for (Picture& picture : pictures) {
        checked(tracker.update(picture));
        objects += picture.regions.size() - 1;
      }
    });
    std::printf(
        "%d streams from the %s's memory: %.0f frames/s, %.0f %% of that, %zu objects a frame\n",
        streams, memory == Device::kCpu ? "host" : "GPU", streams / seconds, 100 * bare / seconds,
        objects / streams);
  }
}

}  // namespace

int main(int count, char** words) {
  count == 3 ? time_streams(words[1], words[2]) : time_tracker();
}
