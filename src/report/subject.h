// Something that `tare explain` and `tare diff` can speak of.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "report/engine/inventory.h"
#include "report/render/report.h"

namespace tare::report {

// A step's measured time.
struct Timing {
  std::string name;
  double seconds = 0;
};

struct ExplainOptions {
  bool steps = false;                // a terminal shows every step too
  std::vector<Timing> profile = {};  // for a subject that has_steps()
};

class Subject {
 public:
  virtual ~Subject() = default;

  // The data's "peak" is what --max bounds, where the subject has such a figure.
  virtual Report explain(const ExplainOptions& options) const = 0;
  virtual Inventory inventory() const = 0;
  virtual bool has_steps() const { return false; }
};

std::unique_ptr<Subject> engine_subject(Program program, int64_t file_bytes);

// A log or JSON file from TensorRT or tegrastats, known by its content; "-" is standard input.
// Null for what may be an engine or a model. Fails for any other text.
std::unique_ptr<Subject> read_foreign(const std::string& path);

// From `tare bench --profile --json` or trtexec's --exportProfile.
std::vector<Timing> read_profile(const std::string& path);

// The seconds of each named step, or none without a profile. Fails if it is another engine's.
std::vector<double> times_of(const std::vector<std::string>& steps,
                             const std::vector<Timing>& profile);

}  // namespace tare::report
