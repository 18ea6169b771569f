#include "cli/common/reporting.h"

#include "base/failure.h"
#include "base/units.h"
#include "engine/engine_file.h"

namespace tare::cli {

std::vector<std::unique_ptr<report::Subject>> open_subjects(const std::vector<std::string>& paths,
                                                            BuildFlags& flags) {
  std::vector<std::unique_ptr<report::Subject>> subjects;
  bool has_model = false;
  for (const std::string& path : paths) {
    subjects.push_back(path.ends_with(".tare") ? nullptr : report::read_foreign(path));
    if (subjects.back()) continue;
    auto file = std::make_shared<const File>(path);
    if (!is_engine(*file)) {
      has_model = true;
      file = flags.engine_file(path);
    }
    subjects.back() = report::engine_subject(open_engine(file).program, file->size());
  }
  if (!has_model && !flags.given().empty()) {
    fail(ErrorCode::kInvalidArgument,
         "{} applies when a model is built; name the model instead of {}", flags.given()[0],
         paths.back());
  }
  return subjects;
}

void ReportOutput::declare(Options& options) {
  options.option("--html", "FILE", "Also write a page, which works offline", page_);
}

void ReportOutput::check(const std::vector<std::string>& inputs) const {
  if (page_.empty()) return;
  for (const std::string& input : inputs) {
    if (is_same_file(page_, input)) {
      fail(ErrorCode::kInvalidArgument, "--html {} would overwrite an input; choose another name",
           page_);
    }
  }
  const NewFile trial(page_);
}

void ReportOutput::show(const report::Report& report, bool json, std::FILE* screen) const {
  if (!page_.empty()) write_file(page_, to_html(report));
  if (json) return print_json(report.data);
  print(screen, "{}", to_text(report));
  if (!page_.empty()) print(screen, "\nWrote {}.\n", page_);
}

int hold_to(std::string_view flag, int64_t limit, std::string_view what, int64_t bytes) {
  if (bytes <= limit) return kDone;
  std::fflush(stdout);
  note(fmt::format("error: {} is {}, which is {} over {} {}", what, size_text(bytes),
                   size_text(bytes - limit), flag, size_text(limit)));
  return kDoesNotFit;
}

}  // namespace tare::cli
