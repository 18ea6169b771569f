// tare build: a model becomes an engine.
#include <chrono>

#include "base/failure.h"
#include "base/units.h"
#include "cli/build_flags.h"
#include "report/ledger_json.h"

namespace tare::cli {
namespace {

class Build final : public Command {
 public:
  void declare(Options& options) override {
    options.argument("MODEL", "An ONNX file or a Darknet .cfg", model_);
    options.option("-o,--output", "FILE", "The engine to write", output_).required = true;
    flags_.declare(options);
  }

  int run() override {
    if (is_same_file(output_, model_) || is_same_file(output_, flags_.import_options.weights)) {
      fail(ErrorCode::kInvalidArgument, "-o {} would overwrite the model; choose another name",
           output_);
    }
    const auto start = std::chrono::steady_clock::now();
    const Ledger ledger = unwrap(build(flags_.import(model_), output_, flags_.build_options));
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    const int64_t bytes = File(output_).size();
    if (json) {
      print_json(ledger_json(ledger)
                     .set("engine", output_)
                     .set("engine_bytes", bytes)
                     .set("build_ms", 1e3 * took.count()));
    } else {
      print("Built {} ({}) for {} in {}.\n\n{}", output_, size_text(bytes), ledger.target,
            time_text(took.count()), ledger.text());
    }
    return kDone;
  }

 private:
  std::string model_;
  std::string output_;
  BuildFlags flags_;
};

const Registration<Build> kBuild({
    .name = "build",
    .summary = "Build a model into an engine, and print the memory that it will take",
    .example = "tare build unet.onnx -o unet.tare --target orin-nano:jp6 --fp16 --budget 400MiB",
});

}  // namespace
}  // namespace tare::cli
