// tare target: measures this machine into a file, so that another can build for it.
#include <algorithm>
#include <cstring>

#include "base/child.h"
#include "base/failure.h"
#include "base/process.h"
#include "base/temporary_path.h"
#include "base/units.h"
#include "builder/targets.h"
#include "cli/common/clock.h"
#include "cli/common/command.h"
#include "cuda/runtime/probe.h"
#include "runtime/loaded.h"
#include "tare/build.h"

namespace tare::cli {
namespace {

// The median, as `tare bench` reports: the best run has a clock and caches that do not last.
template <class Work>
double usual_seconds(Work work) {
  std::vector<double> times;
  for (const Clock all; times.empty() || all.seconds() < 0.5;) {
    const Clock one;
    work();
    times.push_back(one.seconds());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// One convolution on the CPU, loaded and run as `tare run` would.
class Probe {
 public:
  explicit Probe(int threads)
      : engine_(Engine::Impl::load(build_probe(threads), {})),
        context_(unwrap(engine_.create_context())) {
    unwrap(context_.run());
  }

  // What the ledger knows without a target.
  int64_t own_bytes() const {
    constexpr auto kHost = Ledger::Memory::kHost;
    return engine_.ledger().total(kHost) - engine_.ledger().total(kHost, Ledger::Part::kPlatform);
  }

  // How many times faster it runs than the built-in target has it.
  double speed() {
    double estimate = 0;
    for (const Step& step : Engine::Impl::of(engine_).program().steps) estimate += step.seconds;
    return estimate / usual_seconds([&] { unwrap(context_.run()); });
  }

 private:
  static std::shared_ptr<const File> build_probe(int threads) {
    const TemporaryPath engine;
    run_in_child([&] {
      Network network("probe");
      const std::vector<float> weights(size_t{64} * 64 * 3 * 3, 0.01F);
      const Tensor x = network.input("x", {1, 64, 56, 56});
      network.output("y", relu(conv(x, network.constant({64, 64, 3, 3}, weights))));
      unwrap(build(network, engine.path(), {.target = "cpu", .threads = threads}));
      return std::string();
    });
    return std::make_shared<const File>(engine.path());
  }

  Engine engine_;
  Context context_;
};

// Bytes read and written in a second, on more than a cache holds.
double measure_bandwidth() {
  constexpr int64_t kHalf = 48 * kMiB;
  std::vector<char> bytes(2 * kHalf, 1);
  return 2 * kHalf / usual_seconds([&] {
           std::memcpy(bytes.data(), bytes.data() + kHalf, kHalf);
           asm volatile("" : : "r"(bytes.data()) : "memory");  // so that the copy is made
         });
}

Target measure_cpu() {
  constexpr int kFurtherThreads = 8;
  Target target = find_target("cpu", 0);
  Probe alone(1);
  // `tare run` touches more of the program than this does, and has buffers for its files.
  target.platform.process = round_up(peak_resident_bytes() - alone.own_bytes() + kMiB, 64 * kKiB);

  const int64_t before = resident_bytes();
  const Probe together(1 + kFurtherThreads);
  const int64_t threads = resident_bytes() - before - together.own_bytes();
  target.platform.thread = round_up(std::max<int64_t>(threads / kFurtherThreads, 1), 16 * kKiB);
  target.platform.measured = true;

  // Cores share arithmetic units and power. The layer is too small for more than a few.
  target.fp32_flops *= Probe(std::min(target.cores, 4)).speed();
  return target;
}

Target measure(const std::string& name, int device) {
  // The driver is measured in children, which could not use one that this process had started.
  const bool on_gpu = run_in_child([&] {
                        return find_target(name, device).device == Device::kCuda ? "gpu" : "";
                      }) == "gpu";
  Target cpu = measure_cpu();
  if (!on_gpu) {
    cpu.memory_bandwidth = measure_bandwidth();
    return cpu;
  }
  Platform measured = cpu.platform;
  const bool is_whole = cuda::measure_driver(device, measured);
  Target gpu = find_target("cuda", device);
  gpu.cores = cpu.cores;
  if (is_whole) {
    gpu.platform = measured;
  } else {
    gpu.platform.measured = false;
    warn(
        "NVML does not show which of the GPU's memory is this process's, so the platform's figures "
        "are estimates. Run this outside the container, or in one with --pid=host.");
  }
  return gpu;
}

class MeasureTarget final : public Command {
 public:
  void declare(Options& options) override {
    options.option("-o,--output", "FILE", "Where to write it (default: print it)", output_);
    options.option(
        "--target", "TARGET",
        "cpu or cuda (default: the GPU if there is one); or a board, to get its built-in "
        "description",
        name_);
    options.count("--device", "Which of this machine's GPUs (default: 0)", device_, 0);
    options.flag("--list", "Name the built-in boards", list_);
  }

  int run() override {
    if (list_) return list();
    const bool is_here = name_.empty() || name_ == "cpu" || name_ == "cuda";
    const Target target = is_here ? measure(name_, device_) : find_target(name_, device_);
    if (!output_.empty()) write_file(output_, target_json(target).dump() + "\n");
    if (json || output_.empty()) {
      print_json(target_json(target));
    } else {
      print("Wrote {0}, which describes {1}. Build for it with --target {0}.\n", output_,
            target.name);
    }
    return kDone;
  }

 private:
  int list() const {
    Json::Array all;
    for (const std::string& name : target_names()) {
      const Target target = find_target(name, 0);
      all.push_back(target_json(target));
      if (json) continue;
      print("{:<16}sm_{:<5}{:<14}platform {}\n", name, target.gpu.sm,
            target.gpu.shared_ram ? "shared RAM" : "discrete",
            target.platform.measured ? "measured" : "estimated");
    }
    if (json) print_json(Json::Object{{"targets", all}});
    return kDone;
  }

  std::string output_;
  std::string name_;
  int device_ = 0;
  bool list_ = false;
};

const Registration<MeasureTarget> kTarget({
    .name = "target",
    .summary = "Measure this machine into a target file, to build for it elsewhere",
    .example = "tare target -o board.json\ntare build unet.onnx -o unet.tare --target board.json",
});

}  // namespace
}  // namespace tare::cli
