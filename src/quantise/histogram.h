// What a tensor's values have been, in 64 KiB however many there were, and the range that suits
// them.
#pragma once

#include <span>
#include <vector>

#include "tare/calibration.h"

namespace tare::quantise {

// Raises each of `tops` to the largest finite magnitude of its channel. Channels are the last axis.
void raise_tops(std::span<const float> values, std::span<float> tops);

class Histogram {
 public:
  // Each value is first multiplied by its channel's entry of `shares`, if there are any.
  void add(std::span<const float> values, std::span<const float> shares);

  bool is_finite() const { return finite_; }
  float low() const { return low_; }
  float high() const { return high_; }

  // The magnitude at which to clip, for `levels` steps on each side of 0 that has values.
  float top(Calibration::Method method, int levels) const;
  // The bounds between which 255 steps give the least squared error.
  TensorRange closest_range() const;

 private:
  static constexpr int kSide = 4096;  // bins

  void widen(float magnitude);
  double squared_error(double low, double high, double step) const;
  std::vector<double> magnitudes() const;
  float top_by_entropy(int levels) const;

  float reach_ = 0;  // a power of two: the bins cover it on each side
  float low_ = 0;
  float high_ = 0;
  bool finite_ = true;
  std::vector<int64_t> counts_ = std::vector<int64_t>(2 * kSide);  // of all but exact zeros
};

}  // namespace tare::quantise
