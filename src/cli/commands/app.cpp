// tare app: runs a video pipeline.
#include "cli/commands/app.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/failure.h"
#include "cli/common/command.h"
#include "tare/vision/settings.h"

namespace tare::cli {
namespace {

// What is left empty, the config decides.
struct AppCall {
  std::string command;  // "run" or "plan"
  std::string config;
  std::string results = {};
  std::optional<int64_t> budget = {};
  std::string target = {};
  int threads = 0;
  bool json = false;
};

[[noreturn]] void become_app(const AppCall& call) {
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  const std::string program = self.parent_path() / "tare-app";
  const std::string budget = call.budget ? std::to_string(*call.budget) : "";
  const std::string threads = call.threads > 0 ? std::to_string(call.threads) : "";
  execl(program.c_str(), program.c_str(), call.command.c_str(), self.c_str(), call.config.c_str(),
        call.results.c_str(), budget.c_str(), call.target.c_str(), threads.c_str(),
        call.json ? "json" : "", nullptr);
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
