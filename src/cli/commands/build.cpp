// tare build: a model becomes an engine.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/failure.h"
#include "base/inputs.h"
#include "base/units.h"
#include "cli/common/build_flags.h"
#include "cli/common/clock.h"
#include "report/engine/ledger_json.h"

namespace tare::cli {
namespace {

// "models/unet.onnx" gives "unet.tare".
std::string engine_name(const std::string& model) {
  const std::string name = model.substr(model.rfind('/') + 1);
  return name.substr(0, name.rfind('.')) + ".tare";
}

// A folder that is made for engines, and removed again if it stays empty.
class NewFolder {
 public:
  explicit NewFolder(std::string path)
      : path_(std::move(path)), is_ours_(mkdir(path_.c_str(), 0777) == 0) {
    if (!is_ours_ && errno != EEXIST) fail("cannot make {}: {}", path_, std::strerror(errno));
  }
  NewFolder(const NewFolder&) = delete;
  NewFolder& operator=(const NewFolder&) = delete;
  ~NewFolder() {
    if (is_ours_) rmdir(path_.c_str());
  }

 private:
  std::string path_;
  bool is_ours_;
};

class Build final : public Command {
 public:
  void declare(Options& options) override {
    options.argument("MODEL", "An ONNX file or a Darknet .cfg; or several, to share one budget",
                     models_);
    options.option("-o,--output", "PATH", "The engine to write; for several, their folder", output_)
        .required = true;
    flags_.declare(options);
  }

  int run() override {
    const std::vector<std::string> paths = engine_paths();
    if (!flags_.pictures.given.empty() && !flags_.calibrating.has_samples()) {
      fail(ErrorCode::kInvalidArgument,
           "{} is for the pictures of --calibrate; an engine does not hold it",
           flags_.pictures.given[0]);
    }
    const Clock clock;
    std::vector<Network> networks;
    for (const std::string& model : models_) networks.push_back(flags_.import(model));
    for (const std::string& path : paths) refuse_if_input(path);  // before the work, not after
    const Ledger ledger = paths.size() == 1
                              ? unwrap(build(networks[0], output_, flags_.build_options))
                              : build_several(networks, paths);
    const double seconds = clock.seconds();
    Json built = report(ledger, paths).set("build_ms", 1e3 * seconds);
    if (flags_.calibrating.result() && paths.size() == 1)
      built.set("calibration", flags_.calibrating.result_json());
    json ? print_json(built)
         : print("Built {} for {} in {}.\n\n{}", listed(paths), ledger.target, time_text(seconds),
                 ledger.text());
    return kDone;
  }

 private:
  std::vector<std::string> engine_paths() const {
    std::vector<std::string> paths;
    for (const std::string& model : models_) {
      const std::string path = models_.size() == 1 ? output_ : output_ + "/" + engine_name(model);
      if (std::count(paths.begin(), paths.end(), path) > 0) {
        fail(ErrorCode::kInvalidArgument, "two models would both become {}; rename one", path);
      }
      paths.push_back(path);
    }
    return paths;
  }

  Ledger build_several(std::span<const Network> networks,
                       std::span<const std::string> paths) const {
    const NewFolder folder(output_);
    return unwrap(build_together(networks, paths, flags_.build_options));
  }

  static std::string listed(const std::vector<std::string>& paths) {
    std::string text;
    for (const std::string& path : paths) {
      text +=
          fmt::format("{}{} ({})", text.empty() ? "" : ", ", path, size_text(File(path).size()));
    }
    return text;
  }

  static Json report(const Ledger& ledger, const std::vector<std::string>& paths) {
    const auto with_engine = [](Json json, const std::string& path) -> Json {
      return json.set("engine", path).set("engine_bytes", File(path).size());
    };
    if (paths.size() == 1) return with_engine(ledger_json(ledger), paths[0]);
    Json::Array engines;
    for (const std::string& path : paths) engines.push_back(with_engine(Json::Object{}, path));
    return ledger_json(ledger).set("engines", engines);
  }

  std::vector<std::string> models_;
  std::string output_;
  BuildFlags flags_;
};

const Registration<Build> kBuild({
    .name = "build",
    .summary = "Build a model into an engine, and print the memory that it will take",
    .example = "tare build unet.onnx -o unet.tare --target orin-nano:jp6 --fp16 --budget 400MiB\n"
               "tare build detector.onnx classifier.onnx -o engines --budget 600MiB",
});

}  // namespace
}  // namespace tare::cli
