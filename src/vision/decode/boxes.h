// From a parser's many boxes to one for each object: thresholds and clustering, class by class.
#pragma once

#include <set>

#include "vision/config/infer_config.h"

namespace tare::vision {

using Corners = std::array<float, 4>;  // left, top, right and bottom

inline Corners around(float x, float y, float width, float height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

struct Finding {
  int item = 0;  // where it came from: a box's row, or a class's output
  int label = 0;
  float score = 0;
  Corners box = {};
  float angle = 0;  // by which the box is turned about its centre
};

float overlap(const Corners& a, const Corners& b);  // intersection over union
void sort_by_score(std::span<Finding> findings);    // best first, and equals in their order
// Moves to the front those that overlap no better one by more, up to `most`, and counts them.
size_t suppress(std::span<Finding> sorted, float most_overlap, size_t most = SIZE_MAX);

// Boxes are in the pixels of the network's input. Every one that passes its threshold is clustered.
class Candidates {
 public:
  static constexpr size_t kMostObjects = 4096;                // in a picture, after clustering
  static constexpr int64_t kBytesEach = 3 * sizeof(Finding);  // while they are sorted and merged

  // The config must outlive this. Each warning is given once.
  Candidates(const InferConfig& config, int width, int height, Warn warn);

  float width() const { return width_; }
  float height() const { return height_; }
  // No lower score passes any class's threshold, so a parser need not decode its box.
  float least_score() const { return least_score_; }

  void add(int64_t label, float score, Corners box, int64_t row = 0, float angle = 0);
  // By class and best first within each, or with no config just best first. Valid until the next
  // add(), which starts afresh.
  std::span<const Finding> cluster();

  void warn(const std::string& text);

 private:
  size_t cluster_class(std::span<Finding> all);

  const InferConfig& config_;
  float width_;
  float height_;
  float least_score_;
  bool is_rotated_;
  bool is_clustered_ = false;
  std::vector<Finding> found_;
  Warn warn_;
  std::set<std::string> warned_;
};

}  // namespace tare::vision
