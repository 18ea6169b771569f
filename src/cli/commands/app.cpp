// tare app: hands over to a program of its own, so that no other command loads GStreamer.
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "base/failure.h"
#include "cli/common/command.h"

namespace tare::cli {
namespace {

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
    const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
    const std::string program = self.parent_path() / "tare-app";
    const Json options = Json::Object{
        {"budget", budget_}, {"target", target_}, {"threads", threads_}, {"json", json}};
    execl(program.c_str(), program.c_str(), self.c_str(), config_.c_str(), results_.c_str(),
          options.dump(-1).c_str(), nullptr);
    fail(ErrorCode::kUnavailable,
         "cannot run {}: {}. It is tare's GStreamer part: install that, or build tare where "
         "GStreamer's headers are (`scripts/install video`).",
         program, std::strerror(errno));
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
}  // namespace tare::cli
