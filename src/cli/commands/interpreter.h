// The part of `tare run` that says what the outputs mean: classes, objects or a mask.
#pragma once

#include <string>
#include <vector>

#include "cli/common/session.h"
#include "tare/vision/findings.h"
#include "vision/decode/labels.h"

namespace tare::cli {

class Interpreter {
 public:
  void declare(Options& options);
  // Before the engine is loaded, so that a mistake costs no wait.
  void read_labels();
  // After a run. Closes the session, so that its memory is free for drawing. Adds to `result`
  // unless that is null, and gives the same findings as text.
  std::string interpret(Session& session, Json* result) const;

 private:
  vision::Names names_for(int64_t classes) const;
  std::optional<vision::Regions> exported_objects(Session& session) const;
  std::optional<vision::Regions> plain_objects(Session& session) const;
  std::string show_classes(Session& session, vision::Region& whole, Json* result) const;
  vision::Mask mask_of(Session& session) const;

  std::string labels_path_;
  std::optional<vision::LabelFile> labels_;
  std::string drawing_;
  double threshold_ = 0;  // 0: not given
};

}  // namespace tare::cli
