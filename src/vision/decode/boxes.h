// From a parser's many boxes to one for each object: thresholds and clustering, class by class.
#pragma once

#include "vision/config/infer_config.h"
#include "vision/decode/findings.h"

namespace tare::vision {

// Boxes are left, top, right and bottom, in the pixels of the network's input.
class Candidates {
 public:
  // Only the best so many are clustered, which takes the square of their number.
  static constexpr size_t kMost = 4096;

  // The config must outlive this.
  Candidates(const InferConfig& config, int width, int height);

  float width() const { return width_; }
  float height() const { return height_; }
  // No lower score passes any class's threshold, so a parser need not decode its box.
  float least_score() const { return least_score_; }

  void add(int64_t label, float score, std::array<float, 4> box);
  // By class, and best first within each. Adding then starts afresh.
  std::vector<Finding> cluster();

 private:
  void keep_the_best();

  const InferConfig& config_;
  float width_;
  float height_;
  float least_score_;
  std::vector<Finding> found_;
};

}  // namespace tare::vision
