// soak ENGINE RUNS LOADS
//
// Runs an engine from four threads on four contexts, and then loads and unloads it. Fails if any
// result differs by a bit from a lone context's, or if the process has grown.
#include <malloc.h>

#include <filesystem>
#include <future>
#include <random>

#include "base/failure.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/units.h"
#include "cuda/runtime/probe.h"
#include "tare/engine.h"

namespace tare {
namespace {

constexpr int kThreads = 4;
constexpr int kSamples = 7;  // no two threads are in step on these

using Tensors = std::vector<std::vector<std::byte>>;

struct Sample {
  Tensors inputs;
  Tensors outputs;
};

Tensors room_for(const std::vector<Port>& ports) {
  Tensors tensors;
  for (const Port& port : ports) tensors.emplace_back(port.bytes);
  return tensors;
}

void infer(const Engine& engine, Context& context, const Tensors& inputs, Tensors& outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    unwrap(context.write(engine.inputs()[i].name, inputs[i]));
  }
  unwrap(context.run());
  for (size_t i = 0; i < outputs.size(); ++i) {
    unwrap(context.read(engine.outputs()[i].name, outputs[i]));
  }
}

// Bytes below 64 make floats from 0 to 2 of either width. Integers stay 0, as they may be indices.
std::vector<Sample> make_samples(const Engine& engine) {
  std::mt19937 random(1);
  Context context = unwrap(engine.create_context());
  std::vector<Sample> samples(kSamples, {room_for(engine.inputs()), room_for(engine.outputs())});
  for (Sample& sample : samples) {
    for (size_t i = 0; i < sample.inputs.size(); ++i) {
      if (!is_float(engine.inputs()[i].type)) continue;
      for (std::byte& byte : sample.inputs[i]) byte = static_cast<std::byte>(60 + random() % 4);
    }
    infer(engine, context, sample.inputs, sample.outputs);
  }
  if (samples[0].outputs == samples[1].outputs) fail("the results do not depend on the inputs");
  return samples;
}

// Gives how many results differ.
int64_t run(const Engine& engine, Context& context, std::span<const Sample> samples, int64_t first,
            int64_t count) {
  Tensors outputs = room_for(engine.outputs());
  int64_t differing = 0;
  for (int64_t i = first; i < first + count; ++i) {
    const Sample& sample = samples[i % kSamples];
    infer(engine, context, sample.inputs, outputs);
    differing += int{outputs != sample.outputs};
  }
  return differing;
}

struct Holdings {
  explicit Holdings(Device where)
      : device(where == Device::kCuda ? cuda::process_device_bytes(0) : 0) {}

  std::optional<int64_t> device;  // first, as asking loads a library
  int64_t files = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  int64_t heap = static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
  int64_t resident = resident_bytes();
};

// A hundredth of the work comes first, to touch the code and stacks that the rest will use.
bool stays_level(std::string_view what, int64_t count, Device device,
                 const std::function<int64_t(int64_t)>& work) {
  int64_t differing = work(std::max<int64_t>(count / 100, 2 * kThreads));
  (void)Holdings(device);
  const Holdings before(device);
  differing += work(count);
  const Holdings after(device);
  fmt::print(
      "{} {}: {} results differ; resident {} {:+} B, heap {} {:+} B, device {}, files {:+}\n",
      count, what, differing, size_text(before.resident), after.resident - before.resident,
      size_text(before.heap), after.heap - before.heap,
      before.device && after.device
          ? fmt::format("{} {:+} B", size_text(*before.device), *after.device - *before.device)
          : "unknown",
      after.files - before.files);
  // The allocator's caches and the kernel's count of pages are only so exact.
  return differing == 0 && after.files == before.files && after.device <= before.device &&
         after.heap - before.heap <= 64 * kKiB && after.resident - before.resident <= kMiB;
}

bool soak(const std::string& path, int64_t runs, int64_t loads) {
  const Engine engine = unwrap(Engine::load(path));
  const std::vector<Sample> samples = make_samples(engine);
  std::vector<Context> contexts;
  for (int i = 0; i < kThreads; ++i) contexts.push_back(unwrap(engine.create_context()));

  const bool running = stays_level("runs", runs, engine.device(), [&](int64_t count) {
    std::vector<std::future<int64_t>> threads;
    for (int i = 0; i < kThreads; ++i) {
      threads.push_back(std::async(std::launch::async, [&, i] {
        return run(engine, contexts[i], samples, i, ceil_div(count, kThreads));
      }));
    }
    int64_t differing = 0;
    for (std::future<int64_t>& thread : threads) differing += thread.get();
    return differing;
  });
  const bool loading = stays_level("loads", loads, engine.device(), [&](int64_t count) {
    int64_t differing = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Engine again = unwrap(Engine::load(path));
      Context context = unwrap(again.create_context());
      differing += run(again, context, samples, i, 1);
    }
    return differing;
  });
  return running && loading;
}

}  // namespace
}  // namespace tare

int main(int count, char** words) {
  if (count != 4) {
    fmt::print(stderr, "usage: soak ENGINE RUNS LOADS\n");
    return 2;
  }
  const auto level = tare::guarded(
      [&] { return tare::soak(words[1], std::atoll(words[2]), std::atoll(words[3])); });
  if (!level) fmt::print(stderr, "{}\n", level.error().message);
  return level && *level ? 0 : 1;
}
