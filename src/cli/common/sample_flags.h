// The options that say how pictures become inputs, and what a build is calibrated on.
#pragma once

#include "base/json.h"
#include "cli/common/command.h"
#include "io/pictures/image_tensor.h"
#include "tare/calibration.h"

namespace tare::cli {

struct PictureFlags {
  // Keeps `calibration`'s the same.
  void declare(Options& options, Calibration& calibration);

  Normalization normalization;
  std::vector<std::string> given;
};

class CalibrationFlags {
 public:
  // Also has `calibration` show its progress, and say what came of it.
  void declare(Options& options, Calibration& calibration);

  bool has_samples() const { return has_samples_; }
  const std::optional<CalibrationResult>& result() const { return result_; }
  Json result_json() const;  // null if there is none
  std::string harm_table() const;

  // For a build in a child process to hand its result over.
  std::string saved() const;
  void restore(const std::string& saved);

 private:
  bool has_samples_ = false;
  std::optional<CalibrationResult> result_;
};

}  // namespace tare::cli
