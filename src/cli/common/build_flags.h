// The options of every command that takes a model.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "cli/common/sample_flags.h"
#include "tare/build.h"

namespace tare::cli {

// For a command to check that its output is not one of its inputs.
bool is_same_file(const std::string& a, const std::string& b);

class BuildFlags {
 public:
  BuildFlags();
  void declare(Options& options);

  // Reads a model with `import_options`.
  Network import(const std::string& model) const;

  // An engine file as it is, or a model built into one that has no name left on disk. The build
  // runs in a child process, so that this one's memory and its GPU stay untouched: call it before
  // starting any thread or the driver. With an engine, build options other than --device and those
  // `allowed` are a usage error.
  std::shared_ptr<const File> engine_file(const std::string& path,
                                          std::initializer_list<std::string_view> allowed = {});

  const std::vector<std::string>& given() const { return given_; }  // the flags that were used

  // Both print their warnings.
  ImportOptions import_options;
  BuildOptions build_options;
  PictureFlags pictures;
  CalibrationFlags calibrating;

 private:
  void declare_shapes(Options& options);
  void declare_state(Options& options);
  void declare_precision(Options& options);
  void declare_memory(Options& options);
  void declare_machine(Options& options);

  std::vector<std::string> given_;
};

}  // namespace tare::cli
