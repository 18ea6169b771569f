// tare app: runs a video pipeline.
#include "cli/commands/app.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include "base/failure.h"
#include "base/text.h"
#include "cli/common/command.h"
#include "tare/vision/settings.h"

namespace tare::cli {
namespace {

// What is left empty, the config decides.
struct AppCall {
  std::string command;  // "run", "plan" or "video"
  std::string config;
  std::string results = {};
  std::optional<int64_t> budget = {};
  std::string target = {};
  int threads = 0;
  bool json = false;
  std::vector<std::string> more = {};
};

[[noreturn]] void become_app(const AppCall& call) {
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  const std::string program = self.parent_path() / "tare-app";
  const std::string budget = call.budget ? std::to_string(*call.budget) : "";
  const std::string threads = call.threads > 0 ? std::to_string(call.threads) : "";
  std::vector<std::string> words = {program,     call.command, self,
                                    call.config, call.results, budget,
                                    call.target, threads,      call.json ? "json" : ""};
  words.insert(words.end(), call.more.begin(), call.more.end());
  std::vector<char*> pointers(words.size() + 1);
  std::transform(words.begin(), words.end(), pointers.begin(),
                 [](std::string& word) { return word.data(); });
  execv(program.c_str(), pointers.data());
  fail(ErrorCode::kUnavailable,
       "cannot run {}: {}. It is tare's GStreamer part: install that, or build tare where "
       "GStreamer's headers are (`scripts/install video`).",
       program, std::strerror(errno));
}

bool is_app_config(const std::string& path) {
  Result<vision::Settings> settings = vision::Settings::read(path);
  if (!settings) return path.ends_with(".txt") || path.ends_with(".yml") || path.ends_with(".yaml");
  return std::any_of(settings->groups().begin(), settings->groups().end(), [](const auto& group) {
    return group.name() == "application" || group.name().starts_with("source");
  });
}

class App final : public Command {
 public:
  void declare(Options& options) override {
    options.option("-c,--config", "FILE", "One of deepstream-app's configs", config_).required =
        true;
    options.option("--results", "FILE", "Write what is found as JSON Lines; - is standard output",
                   results_);
    options.size("--budget", "A limit on the memory of the whole process", budget_);
    options.option("--target", "TARGET", "cpu, cuda, or a file from `tare target`", target_);
    options.count("--threads", "The threads of a CPU engine (default: the cores)", threads_);
  }

  int run() override {
    if (json && results_ == "-") {
      fail(ErrorCode::kInvalidArgument, "--json and `--results -` both want standard output");
    }
    become_app({"run", config_, results_, budget_, target_, threads_, json});
  }

 private:
  std::string config_;
  std::string results_;
  std::optional<int64_t> budget_;
  std::string target_;
  int threads_ = 0;
};

const Registration<App> kApp({
    .name = "app",
    .summary = "Run a video pipeline from DeepStream's config files",
    .example = "tare app -c deepstream_app_config.txt --budget 400MiB --results found.jsonl",
});

}  // namespace

bool is_video(const std::string& input) {
  constexpr std::array<std::string_view, 14> kEndings = {".264",  ".265", ".avi", ".flv", ".h264",
                                                         ".h265", ".m4v", ".mkv", ".mov", ".mp4",
                                                         ".mpeg", ".mpg", ".ts",  ".webm"};
  const std::string ending = lower_case(std::filesystem::path(input).extension().string());
  return input.starts_with("rtsp://") || input.starts_with("rtsps://") ||
         std::count(kEndings.begin(), kEndings.end(), ending) > 0;
}

void run_video(const VideoRun& run, const BuildOptions& options, bool json) {
  if (!run.drawing.empty() && !run.drawing.ends_with(".mp4") && !run.drawing.ends_with(".mkv")) {
    fail(ErrorCode::kInvalidArgument, "on a video, --draw writes an .mp4 or an .mkv file, not {}",
         run.drawing);
  }
  std::vector<std::string> more = {run.video, run.drawing};
  for (const auto& [key, value] : run.overrides) more.push_back(key + "=" + value);
  become_app({"video", run.model, run.results, options.budget, options.target, options.threads,
              json && run.results != "-", more});
}

void plan_if_app(const std::string& path, const BuildFlags& flags, bool json) {
  if (!is_app_config(path)) return;
  for (const std::string& flag : flags.given()) {
    if (flag == "--target" || flag == "--budget" || flag == "--threads") continue;
    fail(ErrorCode::kInvalidArgument,
         "{} does not apply to an application, whose models' configs say how they are built", flag);
  }
  const BuildOptions& options = flags.build_options;
  become_app({"plan", path, "", options.budget, options.target, options.threads, json});
}

}  // namespace tare::cli
