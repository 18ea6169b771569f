// From a segmentation network's output to a class for each pixel, or to an object's outline.
#pragma once

#include "vision/decode/parsers.h"

namespace tare::vision {

class MaskReader {
 public:
  // Nothing if the config and the outputs call for no mask. Fails if they should, and cannot.
  static std::optional<MaskReader> choose(const InferConfig& config, Outputs shapes);

  int64_t pixels() const { return height_ * width_; }
  // The part that lies behind `picture`, in an input of this size: the padding is left out.
  Mask read(Outputs outputs, const Rect& picture, int input_width, int input_height) const;

 private:
  MaskReader(const InferConfig& config, const Output& shape, size_t output);
  void classify(const float* values, std::span<uint8_t> to) const;

  int model_;
  size_t output_;
  float threshold_;
  bool holds_indices_;
  int64_t classes_ = 1;
  int64_t height_ = 0;
  int64_t width_ = 0;
  int64_t pixel_step_ = 1;
  int64_t class_step_ = 1;
};

// Where an object's mask lies along one axis, in the input's pixels.
struct MaskAxis {
  double from;
  double to;
  int pixels;  // of the mask
  int picture_from;
  int picture_to;
  int input_size;
};

// The prototypes, [factor, row, column], are summed by the object's factors and interpolated. The
// object is where that is above `threshold`.
std::vector<uint8_t> instance_mask(const Output& prototypes, std::span<const float> factors,
                                   const MaskAxis& x_axis, const MaskAxis& y_axis, float threshold);

}  // namespace tare::vision
