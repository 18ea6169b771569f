// tare explain: where the memory goes.
#include "base/failure.h"
#include "cli/common/reporting.h"

namespace tare::cli {
namespace {

class Explain final : public Command {
 public:
  void declare(Options& options) override {
    options.argument("FILE",
                     "An engine, a model, TensorRT's log or JSON, or a tegrastats log; - for a "
                     "log on standard input",
                     path_);
    options.flag("--steps", "Add each step's tactic, and why the runners-up lost", options_.steps);
    options.option(
        "--profile", "FILE",
        "Measured times, from `tare bench --profile --json` or trtexec's --exportProfile",
        profile_);
    options.size("--max", "Exit with 3 if the peak is above this", max_);
    output_.declare(options);
    flags_.declare(options);
  }

  int run() override {
    output_.check({path_, profile_, flags_.import_options.weights});
    if (!profile_.empty()) options_.profile = report::read_profile(profile_);
    const auto subject = std::move(open_subjects({path_}, flags_)[0]);
    if (!profile_.empty() && !subject->has_steps()) {
      fail(ErrorCode::kInvalidArgument,
           "--profile goes with an engine or a TensorRT layer file, and {} is neither", path_);
    }
    const report::Report report = subject->explain(options_);
    const std::optional<int64_t> peak = report.data["peak"].integer();
    if (max_ && !peak) {
      fail(ErrorCode::kInvalidArgument,
           "{} holds no peak for --max to check. Measure one with `tare watch --max SIZE -- "
           "COMMAND`.",
           path_);
    }
    output_.show(report, json);
    return max_ ? hold_to("--max", *max_, "the peak", *peak) : kDone;
  }

 private:
  std::string path_;
  std::string profile_;
  std::optional<int64_t> max_;
  report::ExplainOptions options_;
  ReportOutput output_;
  BuildFlags flags_;
};

const Registration<Explain> kExplain({
    .name = "explain",
    .summary = "Show where an engine's memory goes, or what a TensorRT log's figures mean",
    .example = "tare explain unet.tare --html unet.html\ntare explain trtexec.log",
});

}  // namespace
}  // namespace tare::cli
