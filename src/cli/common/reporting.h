// What explain, diff and watch share.
#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "cli/common/build_flags.h"
#include "report/subject.h"

namespace tare::cli {

// Engines, logs and models alike. The build options go to the models, of which there must be one if
// any is given.
std::vector<std::unique_ptr<report::Subject>> open_subjects(const std::vector<std::string>& paths,
                                                            BuildFlags& flags);

class ReportOutput {
 public:
  void declare(Options& options);
  // Fails now, rather than after the work, if the page cannot be written or is one of `inputs`.
  void check(const std::vector<std::string>& inputs) const;
  // Writes the page if one was asked for, and prints JSON, or else text to `screen`.
  void show(const report::Report& report, bool json, std::FILE* screen = stdout) const;

 private:
  std::string page_;
};

// The exit status for a limit such as --max, having said so if it is passed.
int hold_to(std::string_view flag, int64_t limit, std::string_view what, int64_t bytes);

}  // namespace tare::cli
