// A picture as a network's input.
#pragma once

#include <array>

#include "io/pictures/image.h"
#include "io/tensors/tensor_file.h"
#include "tare/engine.h"

namespace tare {

// Each value is (pixel * scale - mean) / deviation, in the network's order of channels. An input of
// integers takes the pixels as they are.
struct Normalization {
  float scale = 1.0F / 255;
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> deviation = {1, 1, 1};
  bool bgr = false;
};

// The input is [images,] channels, height, width or [images,] height, width, channels, with one or
// three channels. The picture is stretched to it, and repeated for each image.
class ImageTensor {
 public:
  // Where the input has a range, it takes the size nearest to the picture's, and the fewest images.
  ImageTensor(Image image, const Port& port);

  const Image& image() const { return image_; }
  const Dims& dims() const { return dims_; }

  void read(const Normalization& normalization, const TakePiece& take) const;

 private:
  Image image_;
  DataType type_;
  Dims dims_;
  bool channels_last_ = false;
  int channels_ = 0;
  int width_ = 0;
  int height_ = 0;
};

}  // namespace tare
