// A view of a picture with 8-bit samples, in any of video's planar or packed layouts.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "io/pictures/image.h"

namespace tare {

struct Rect {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;

  int right() const { return left + width; }
  int bottom() const { return top + height; }
  bool empty() const { return width <= 0 || height <= 0; }
  friend bool operator==(const Rect&, const Rect&) = default;
};

// Each row is three factors and a constant.
using ColourMatrix = std::array<std::array<float, 4>, 3>;

struct Frame {
  // The samples of red, green or blue, or of Y, U or V.
  struct Component {
    uint8_t* data = nullptr;
    int stride = 0;   // bytes from row to row
    int step = 1;     // bytes from sample to sample
    int shift_x = 0;  // 1 if two pixels share a sample
    int shift_y = 0;
    int plane = 0;  // components of one plane share their rows

    uint8_t* row(int y) const { return data + ptrdiff_t{y >> shift_y} * stride; }
    int column(int x) const { return (x >> shift_x) * step; }
  };

  // The shares of red and blue in Y. These are BT.601's.
  struct Yuv {
    float red = 0.299F;
    float blue = 0.114F;
    bool full_range = false;
  };

  int width = 0;
  int height = 0;
  std::array<Component, 3> components = {};
  std::optional<Yuv> yuv = {};

  static Frame of(Canvas& canvas);
  ColourMatrix to_rgb() const;
  Pixel samples_of(const Pixel& rgb) const;
};

}  // namespace tare
