// The part of `tare run` that says what the outputs mean: classes, boxes or a mask.
#pragma once

#include <string>
#include <vector>

#include "cli/common/session.h"

namespace tare::cli {

class Interpreter {
 public:
  void declare(Options& options);
  // Before the engine is loaded, so that a mistake costs no wait.
  void read_labels();
  // After a run. Adds to `result`, draws if asked to, and gives the same findings as text.
  std::string interpret(Session& session, Json& result) const;

 private:
  std::string show_boxes(Session& session, const Port& boxes, const Port& scores,
                         Json& result) const;
  std::string show_classes(Session& session, Json& result) const;
  void show_mask(Session& session) const;

  std::string labels_path_;
  std::vector<std::string> labels_;
  std::string drawing_;
  double threshold_ = 0.25;
};

}  // namespace tare::cli
