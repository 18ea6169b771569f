// What one of nvdsanalytics' configs says. docs/vision.md lists the keys.
#pragma once

#include "tare/vision/findings.h"
#include "tare/vision/settings.h"

namespace tare::vision {

struct Rule {
  RuleResult::Kind kind = RuleResult::Kind::kRegion;
  std::string name;
  // A polygon; or a direction's two points, which a line's two follow.
  std::vector<Point> points;
  std::vector<int> classes = {};  // empty: all
  bool is_inverse = false;
  int threshold = 0;  // of a crowd
  bool is_endless = true;
  float least_cosine = 0;
  float least_distance = 0;  // in the frame's pixels
};

struct Rules {
  static constexpr size_t kMost = 64;  // of each source

  static Rules read(const std::string& path, const Warn& warn);

  int width = 0;  // of the picture on which they were drawn; 0: the frame's own
  int height = 0;
  int osd_mode = 2;
  int text_size = 0;
  std::map<int, std::vector<Rule>> of_source;
};

}  // namespace tare::vision
