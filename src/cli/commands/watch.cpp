// tare watch: any program's memory over time.
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/failure.h"
#include "base/units.h"
#include "cli/commands/status_line.h"
#include "cli/commands/supervisor.h"
#include "cli/common/clock.h"
#include "cli/common/reporting.h"
#include "report/watch/recorder.h"

namespace tare::cli {
namespace {

using report::Recorder;
using report::Recording;

constexpr double kSampleSeconds = 0.02;
constexpr double kRedrawSeconds = 0.2;

// The whole run so far, in blocks of eight heights.
std::string sparkline(const std::vector<Recording::Sample>& samples,
                      int64_t Recording::Sample::*memory, int64_t peak) {
  constexpr std::array kBlocks = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::vector<int64_t> levels(std::min<size_t>(samples.size(), 12));
  for (size_t i = 0; i < samples.size(); ++i) {
    int64_t& level = levels[i * levels.size() / samples.size()];
    level = std::max(level, samples[i].*memory);
  }
  std::string line;
  for (const int64_t level : levels) line += kBlocks.at(level * kBlocks.size() / (peak + 1));
  return line;
}

std::string live_text(const Recorder& recorder) {
  const Recording& so_far = recorder.recording();
  const auto part = [&](const char* name, int64_t Recording::Sample::*memory, int64_t peak) {
    return fmt::format("  {} {} {} peak {}", name, size_text(recorder.latest().*memory),
                       sparkline(so_far.samples, memory, peak), size_text(peak));
  };
  return fmt::format(
      " {:.0f} s{}{} ", so_far.seconds, part("host", &Recording::Sample::host, so_far.host_peak),
      so_far.device_peak > 0 ? part("device", &Recording::Sample::device, *so_far.device_peak)
                             : "");
}

Recording record(Supervisor& supervisor, bool is_ours) {
  const Clock clock;
  Recorder recorder("", supervisor.pid(), is_ours ? getpid() : -1);
  StatusLine line;
  double next_redraw = kRedrawSeconds;
  while (recorder.sample(clock.seconds()) || is_ours) {
    if (clock.seconds() >= next_redraw) {
      line.show(live_text(recorder));
      next_redraw = clock.seconds() + kRedrawSeconds;
    }
    const Supervisor::Event event = supervisor.wait(kSampleSeconds);
    if (event == Supervisor::Event::kEnd) break;
    if (event == Supervisor::Event::kSuspend) {
      line.release();
      raise(SIGSTOP);
    }
  }
  Recording recording = recorder.recording();
  recording.seconds = clock.seconds();
  recording.host_peak = std::max(recording.host_peak, supervisor.largest_resident());
  return recording;
}

class Watch final : public Command {
 public:
  void declare(Options& options) override {
    options.argument("COMMAND", "What to run, after --", command_).required = false;
    options.count("--pid", "Watch a running process instead, until it ends or Ctrl-C", pid_);
    options.size("--max", "Exit with 3 if host or device memory went above this", max_);
    output_.declare(options);
  }

  int run() override {
    const bool is_ours = !command_.empty();
    if (is_ours == (pid_ != 0)) {
      fail(ErrorCode::kInvalidArgument,
           "give either a command, as in `tare watch -- python3 app.py`, or --pid");
    }
    output_.check(command_);
    Supervisor supervisor = is_ours ? Supervisor(command_, json) : Supervisor(pid_);
    const Recording recording = record(supervisor, is_ours);
    if (!is_ours && recording.samples.empty()) fail("there is no running process {}", pid_);

    const std::string title =
        is_ours ? report::join(command_, " ") : fmt::format("process {}", pid_);
    // Standard output is the command's.
    output_.show(explain_recording(title, recording, supervisor.status()), json,
                 is_ours ? stderr : stdout);
    const int64_t device = recording.device_peak.value_or(0);
    const int verdict =
        !max_ ? kDone
              : hold_to("--max", *max_,
                        device > recording.host_peak ? "the device's peak" : "the host's peak",
                        std::max(device, recording.host_peak));
    return supervisor.status().value_or(kDone) != kDone ? *supervisor.status() : verdict;
  }

 private:
  std::vector<std::string> command_;
  int pid_ = 0;
  std::optional<int64_t> max_;
  ReportOutput output_;
};

const Registration<Watch> kWatch({
    .name = "watch",
    .summary = "Measure any program's host and device memory over time, by library",
    .example = "tare watch --html app.html -- python3 app.py\ntare watch --pid 4242",
});

}  // namespace
}  // namespace tare::cli
