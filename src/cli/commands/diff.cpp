// tare diff: what differs between two engines.
#include "report/engine/diff.h"

#include <algorithm>

#include "base/failure.h"
#include "base/units.h"
#include "cli/common/reporting.h"

namespace tare::cli {
namespace {

class Diff final : public Command {
 public:
  void declare(Options& options) override {
    options.argument("A", "An engine, a model, TensorRT's log or JSON, or a tegrastats log", a_);
    options.argument("B", "Another", b_);
    options.flag("--steps", "List every change, not only the largest", all_);
    options.option("--max-growth", "SIZE",
                   "Exit with 3 if B's footprint is above A's by more, as in 4MiB or 2%",
                   [this](const std::string& text) { set_limit(text); });
    output_.declare(options);
    flags_.declare(options);
  }

  int run() override {
    output_.check({a_, b_, flags_.import_options.weights});
    const auto subjects = open_subjects({a_, b_}, flags_);
    const auto [report, growth] =
        report::diff(a_, subjects[0]->inventory(), b_, subjects[1]->inventory(), all_);
    if (limit_ && !growth) {
      fail(ErrorCode::kInvalidArgument,
           "{} and {} have no size in common for --max-growth to check", a_, b_);
    }
    output_.show(report, json);
    if (!limit_) return kDone;
    const double allowed = is_percent_ ? *limit_ / 100 * growth->from : *limit_;
    return hold_to("--max-growth", std::min(allowed, 0x1p60),
                   "the growth in '" + growth->label + "'", growth->to - growth->from);
  }

 private:
  void set_limit(const std::string& text) {
    is_percent_ = text.ends_with('%');
    limit_ = is_percent_ ? parse_number(text.substr(0, text.find_last_not_of(" %") + 1))
                         : parse_size(text);
    if (*limit_ < 0) fail("'{}' is below zero", text);
  }

  std::string a_;
  std::string b_;
  bool all_ = false;
  std::optional<double> limit_;
  bool is_percent_ = false;
  ReportOutput output_;
  BuildFlags flags_;
};

const Registration<Diff> kDiff({
    .name = "diff",
    .summary = "Show what differs between two engines, and where the bytes went",
    .example =
        "tare diff old.tare new.tare --max-growth 2%\ntare diff fp32.layers.json fp16.layers.json",
});

}  // namespace
}  // namespace tare::cli
