// tare bench: how fast an engine is, and whether its ledger is true.
#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "base/process.h"
#include "base/units.h"
#include "cli/commands/profile.h"
#include "cli/common/clock.h"
#include "cli/common/series.h"
#include "cuda/runtime/probe.h"
#include "engine/accounting.h"

namespace tare::cli {
namespace {

// On a GPU each sample is the mean of a round of runs queued back to back, as a busy server queues
// them. Rounds of a slow engine are shorter.
constexpr int kGpuRounds = 30;
constexpr int kRunsPerRound = 20;
constexpr double kLongestRound = 0.15;
constexpr int kLeastCpuRuns = 5;
constexpr int kMostCpuRuns = 20000;
constexpr double kCpuSeconds = 1;

struct Latency {
  Series<float> samples;  // milliseconds
  int64_t runs = 0;

  double at(double share) const {
    return samples.sorted_at({std::lround(share * static_cast<double>(samples.size() - 1))})[0];
  }
  double mean() const { return samples.sum() / static_cast<double>(samples.size()); }
};

struct Comparison {
  std::string_view name;
  std::string_view instrument;
  int64_t predicted = 0;
  std::optional<int64_t> measured = {};
};

// A state that grows is emptied, so that each run is the same.
Context& rewound(Context& context) {
  if (context.state_length() > 0) unwrap(context.reset());
  return context;
}

double time_one_run(Context& context) {
  rewound(context);
  const Clock clock;
  unwrap(context.run());
  return clock.seconds();
}

report::Table memory_table(const std::vector<Comparison>& memories) {
  report::Table table = {{"Memory", "Predicted", "Measured", "Difference", "Measured by"}};
  for (const auto& [name, instrument, predicted, measured] : memories) {
    if (predicted == 0) continue;
    table.rows.push_back({name, report::size_cell(predicted),
                          measured ? report::size_cell(*measured) : "",
                          measured ? report::change_cell(*measured - predicted) : "",
                          measured ? instrument : "nothing: NVML does not list this process"});
  }
  return table;
}

class Bench final : public Command {
 public:
  void declare(Options& options) override {
    session_.declare(options);
    options.count("--samples", "How many runs to time; on a GPU, how many rounds of 20", samples_);
    options.flag("--profile", "Time each step too", profile_);
    options.option("--trace", "FILE", "Write the steps and their memory for ui.perfetto.dev",
                   trace_);
  }

  int run() override {
    session_.open({"--shape"});
    for (const Port* port : session_.fill_inputs()) session_.make_up_input(*port);
    unwrap(session_.context().run());  // warms up
    const double first = time_one_run(session_.context());

    Latency latency;
    on_gpu() ? time_on_gpu(first, latency) : time_on_cpu(latency);
    report::Report report = summary(latency, measure_memory());
    if (profile_ || !trace_.empty()) add_profile(report, first);
    json ? print_json(report.data) : print("{}", report::to_text(report));
    return kDone;
  }

 private:
  bool on_gpu() const { return session_.engine().device() == Device::kCuda; }

  void time_on_cpu(Latency& latency) {
    const Clock clock;
    const auto wants_more = [&](int64_t runs) {
      if (samples_ > 0) return runs < samples_;
      return runs < kLeastCpuRuns || (runs < kMostCpuRuns && clock.seconds() < kCpuSeconds);
    };
    for (; wants_more(latency.runs); ++latency.runs) {
      latency.samples.add(static_cast<float>(1e3 * time_one_run(session_.context())));
    }
  }

  void time_on_gpu(double seconds_a_run, Latency& latency) {
    const int runs =
        static_cast<int>(std::clamp<double>(kLongestRound / seconds_a_run, 1, kRunsPerRound));
    const auto enqueue = [&](Stream stream) {
      unwrap(rewound(session_.context()).enqueue(stream));
    };
    for (int left = samples_ > 0 ? samples_ : kGpuRounds; left > 0; left -= kGpuRounds) {
      std::vector<float> rounds(std::min(left, kGpuRounds));
      cuda::time_on_device(session_.device(), enqueue, runs, rounds);
      for (const float round : rounds) latency.samples.add(round);
    }
    latency.runs = runs * latency.samples.size();
  }

  // Against the ledger as it was built, which nothing on this machine has corrected.
  std::vector<Comparison> measure_memory() const {
    const int64_t host = peak_resident_bytes();  // before NVML adds to it
    const Ledger ledger = make_ledger(session_.program());
    return {{"host", "VmHWM", ledger.total(Ledger::Memory::kHost), host},
            {"device", "NVML", ledger.total(Ledger::Memory::kDevice),
             on_gpu() ? cuda::process_device_bytes(session_.device()) : 0}};
  }

  report::Report summary(const Latency& latency, const std::vector<Comparison>& memories) {
    const Program& program = session_.program();
    Json memory;
    for (const Comparison& one : memories) {
      memory.set(std::string(one.name),
                 Json::Object{{"predicted", one.predicted}, {"measured", one.measured}});
    }
    double estimate = 0;
    for (const Step& step : program.steps) estimate += step.seconds;
    const double runs_a_second = 1e3 / latency.mean();
    const auto time = [&](double share) { return time_text(latency.at(share) / 1e3); };
    return {.title = fmt::format("{} on {}", program.name, program.target.name),
            .subtitle = fmt::format("{} runs, {}", latency.runs,
                                    on_gpu() ? "queued back to back with no transfers"
                                             : report::count_text(program.threads, "thread")),
            .figures = {{"Latency", fmt::format("{} (from {} to {})", time(0.5), time(0), time(1))},
                        {"Throughput", fmt::format("{:.1f} runs a second", runs_a_second)},
                        {"Load", time_text(session_.load_seconds())}},
            .chapters = {{.title = "Memory of the whole process", .table = memory_table(memories)}},
            .data = Json::Object{{"target", program.target.name},
                                 {"runs", latency.runs},
                                 {"latency_ms", Json::Object{{"median", latency.at(0.5)},
                                                             {"mean", latency.mean()},
                                                             {"min", latency.at(0)},
                                                             {"p90", latency.at(0.9)},
                                                             {"max", latency.at(1)}}},
                                 {"runs_per_second", runs_a_second},
                                 {"estimated_ms", 1e3 * estimate},
                                 {"roofline_ms", 1e3 * roofline_seconds(program)},
                                 {"load_ms", 1e3 * session_.load_seconds()},
                                 {"memory", memory}}};
  }

  void add_profile(report::Report& report, double seconds_a_run) {
    const Program& program = session_.program();
    const int passes =
        on_gpu() ? 3 : static_cast<int>(std::clamp(kCpuSeconds / seconds_a_run, 3.0, 15.0));
    const std::vector<StepTime> times = profile_steps(session_, passes);
    if (!trace_.empty()) write_file(trace_, profile_trace(program, times).dump(-1));
    if (!profile_) return;
    report.chapters.push_back(
        {.title = "Steps, timed one at a time", .table = profile_table(program, times)});
    report.data.set("steps", profile_json(program, times));
  }

  Session session_;
  int samples_ = 0;
  bool profile_ = false;
  std::string trace_;
};

const Registration<Bench> kBench({
    .name = "bench",
    .summary = "Time an engine, and measure its memory beside what was predicted",
    .example = "tare bench unet.tare --profile",
});

}  // namespace
}  // namespace tare::cli
