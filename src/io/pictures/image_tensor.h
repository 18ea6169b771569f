// A picture as a network's input.
#pragma once

#include <array>

#include "io/pictures/fit.h"
#include "io/pictures/image.h"
#include "io/tensors/tensor_file.h"
#include "tare/engine.h"

namespace tare {

// Each value is (pixel * scale - mean) / deviation, in the network's order of channels. A pixel is
// from 0 to 255, with fractions if the picture has 16 bits. An input of integers takes the samples
// as they are stored, or their upper 8 bits if it has no more.
struct Normalization {
  float scale = 1.0F / 255;
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> deviation = {1, 1, 1};
  bool bgr = false;
};

// The input is [images,] channels, height, width or [images,] height, width, channels, with one or
// three channels. The picture is fitted to it, and repeated for each image.
class ImageTensor {
 public:
  using Accepts = std::function<bool(const Dims&)>;

  // Where the input has a range, it takes the fewest images, and the size nearest to the picture's
  // that the network `accepts`.
  ImageTensor(Image image, const Port& port, Fit fit = Fit::kStretch, const Accepts& accepts = {});

  const Image& image() const { return image_; }
  const Dims& dims() const { return dims_; }
  int channels() const { return channels_; }
  int width() const { return width_; }
  int height() const { return height_; }
  Placement placement() const;

  int64_t reading_bytes() const;  // what read() holds, beyond a few rows
  void read(const Normalization& normalization, const TakePiece& take) const;

 private:
  Rect resized() const;  // the whole picture, in the input's pixels

  Image image_;
  Fit fit_;
  DataType type_;
  Dims dims_;
  bool channels_last_ = false;
  int channels_ = 0;
  int width_ = 0;
  int height_ = 0;
};

}  // namespace tare
