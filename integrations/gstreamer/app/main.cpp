// The program that `tare app`, `tare plan APP_CONFIG` and `tare run` on a video become
// (src/cli/commands/app.cpp).
#include <malloc.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "gstreamer/app/application.h"
#include "gstreamer/app/json.h"
#include "gstreamer/app/plan.h"

namespace tare::gstreamer {
namespace {

// The places of its words. One that is empty leaves the config's value as it is.
enum Word : uint8_t {
  kCommand = 1,
  kTare,
  kConfig,
  kResults,
  kBudget,
  kTarget,
  kThreads,
  kJson,
  kWords,
  // After the command "video", whose config is a model's.
  kVideo = kWords,
  kDrawing,
  kOverrides  // key=value, any number
};

constexpr int kUsageStatus = 2;
constexpr int kDoesNotFitStatus = 3;

std::atomic<bool> stop_requested = false;

void warn(std::string_view message) {
  std::fflush(stdout);
  std::fprintf(stderr, "warning: %s\n", without_passwords(message).c_str());
}

// The first signal ends the run in good order, and a second ends the process.
void catch_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int) { stop_requested = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  struct sigaction inherited = {};
  sigaction(SIGHUP, nullptr, &inherited);
  if (inherited.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // but not under nohup
}

void make_memory_foreseeable(const AppConfig& config) {
  // Left to itself, malloc keeps what is freed for the one thread that freed it, and once it has
  // seen a frame freed, puts frames in its heap, where they leave holes.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 256 * kKiB);
  // Huge pages round allocations up. x264 asks for them, and some systems give them unasked.
  const bool encodes =
      std::any_of(config.sinks.begin(), config.sinks.end(), [](const SinkConfig& sink) {
        return sink.kind == SinkConfig::Kind::kFile || sink.kind == SinkConfig::Kind::kRtsp;
      });
  if (encodes || config.resources.budget) prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

AppConfig config_in(const std::vector<std::string>& words) {
  if (words[kCommand] != "video") return read_app_config(words[kConfig], warn);
  AppConfig::Model model = {words[kConfig]};
  for (const std::string& word : std::span(words).subspan(kOverrides)) {
    model.overrides[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  return config_for_video(words[kVideo], model, words[kDrawing]);
}

int run(const std::vector<std::string>& words) {
  AppConfig config = config_in(words);
  vision::Resources& resources = config.resources;
  if (!words[kResults].empty()) config.results_file = words[kResults];
  if (!words[kBudget].empty()) resources.budget = std::stoll(words[kBudget]);
  if (!words[kTarget].empty()) resources.target = words[kTarget];
  if (!words[kThreads].empty()) resources.threads = std::stoi(words[kThreads]);
  const bool json = !words[kJson].empty();

  make_memory_foreseeable(config);
  std::signal(SIGPIPE, SIG_IGN);
  gst_init(nullptr, nullptr);
  if (resources.budget) keep_decoders_off_the_gpu();
  if (words[kCommand] == "plan") {
    return plan_application(config, words[kTare], json, warn) ? 0 : kDoesNotFitStatus;
  }
  std::FILE* report = config.results_file == "-" ? stderr : stdout;
  Application application(std::move(config), words[kTare], json ? nullptr : report, warn);
  catch_signals();
  application.run(stop_requested);
  if (json) fmt::print("{}\n", application.summary());
  return application.has_failed_source() ? 1 : 0;
}

int run_and_report(const std::vector<std::string>& words) {
  if (words.size() < kWords || (words[kCommand] == "video" && words.size() < kOverrides)) {
    std::fputs("error: run this as `tare app`\n", stderr);
    return kUsageStatus;
  }
  int status = 0;
  const Status outcome = attempt([&] { status = run(words); });
  if (outcome) return status;
  const std::string message = without_passwords(outcome.error().message);
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", message.c_str());
  if (!words[kJson].empty()) std::puts(json_text({{"error", message}}, 2).c_str());
  if (outcome.error().code == ErrorCode::kInvalidArgument) return kUsageStatus;
  return outcome.error().code == ErrorCode::kDoesNotFit ? kDoesNotFitStatus : 1;
}

}  // namespace
}  // namespace tare::gstreamer

int main(int count, char** words) {
  return tare::gstreamer::run_and_report({words, words + count});
}
