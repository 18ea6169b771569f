// tare selftest: whether tare's kernels and its ledger are right on this machine.
#include <sys/utsname.h>

#include "base/child.h"
#include "base/failure.h"
#include "base/file.h"
#include "base/process.h"
#include "builder/targets.h"
#include "cli/common/clock.h"
#include "cli/common/command.h"
#include "cli/selftest/checks.h"

namespace tare::cli {
namespace {

// Nothing that names the machine or its owner.
Json system_json() {
  utsname system = {};
  uname(&system);
  const auto first_line = [](const char* path) {
    const std::string text = read_kernel_file(path);
    return text.substr(0, text.find_first_of(std::string_view("\n\0", 2)));
  };
  return Json::Object{{"architecture", system.machine},
                      {"linux", system.release},
                      {"cores", usable_cores()},
                      {"board", first_line("/proc/device-tree/model")},
                      {"l4t", first_line("/etc/nv_tegra_release")},
                      {"driver", first_line("/proc/driver/nvidia/version")}};
}

class Selftest final : public Command {
 public:
  void declare(Options& options) override {
    options.option("-o,--output", "FILE", "The report (default: tare-selftest.json)", output_);
    options.option("--target", "cpu|cuda", "What to test (default: the CPU, and the GPU if any)",
                   [this](const std::string& text) {
                     if (text != "cpu" && text != "cuda")
                       fail("'{}' is neither cpu nor cuda", text);
                     only_ = text;
                   });
    options.count("--device", "Which of this machine's GPUs (default: 0)", options_.device, 0);
    options.option("--nvrtc", "PATH", "The NVRTC library that compiles GPU kernels",
                   options_.nvrtc);
  }

  int run() override {
    NewFile file(output_);
    const Clock clock;
    // A child could not use a driver that this process had started.
    const Result<std::string> gpu = guarded(
        [&] { return run_in_child([&] { return find_target("cuda", options_.device).name; }); });
    if (only_ == "cuda") unwrap(gpu);
    if (only_ != "cuda") test("cpu", "The CPU");
    if (only_ != "cpu" && gpu) test("cuda", *gpu);

    const Json report =
        Json::Object{{"passed", failures_ == 0},    {"tare", version()},
                     {"system", system_json()},     {"gpu", gpu ? *gpu : gpu.error().message},
                     {"ms", 1e3 * clock.seconds()}, {"checks", checks_}};
    const std::string text = report.dump() + "\n";
    file.write(std::as_bytes(std::span(text)));
    file.commit();
    if (json) {
      print_json(report);
    } else {
      if (only_.empty() && !gpu) print("Not tested: {}.\n\n", gpu.error().message);
      print("{} of {} checks passed. The report is in {}.\n", checks_.size() - failures_,
            checks_.size(), output_);
    }
    return failures_ == 0 ? kDone : kFailed;
  }

 private:
  void test(const std::string& target, const std::string& title) {
    const OnFinding found = [&](const Finding& finding) {
      failures_ += finding.passed ? 0 : 1;
      checks_.push_back(Json(finding.data)
                            .set("target", target)
                            .set("name", finding.name)
                            .set("passed", finding.passed)
                            .set("detail", finding.detail));
      if (json) return;
      print("  {:<8}{:<30}{}\n", finding.passed ? "ok" : "FAILED", finding.name, finding.detail);
    };
    options_.target = target;
    if (!json) print("{}\n", title);
    check_kernels(options_, found);
    check_ledger(options_, found);
    if (!json) print("\n");
  }

  std::string output_ = "tare-selftest.json";
  std::string only_;
  BuildOptions options_;
  Json::Array checks_;
  size_t failures_ = 0;
};

const Registration<Selftest> kSelftest({
    .name = "selftest",
    .summary = "Check the kernels and the ledger on this machine, and write a report",
    .example = "tare selftest -o orin-nano.json",
});

}  // namespace
}  // namespace tare::cli
