// A view of a picture with 8-bit samples, in any of video's planar or packed layouts.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tare/types.h"

namespace tare {

using Pixel = std::array<uint8_t, 3>;  // red, green, blue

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

// An RGB picture that owns its pixels.
struct TARE_API Canvas {
  int width = 0;
  int height = 0;
  std::vector<Pixel> pixels = {};

  static Result<Canvas> read(const std::string& path);  // a JPEG or a PNG, turned upright
  Status write_png(const std::string& path) const;

  Pixel& at(int x, int y) { return pixels[static_cast<size_t>(y) * width + x]; }
};

struct TARE_API Frame {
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

  enum class Format : uint8_t { kRgb, kBgr, kRgba, kBgra, kGrey, kNv12, kI420 };

  int width = 0;
  int height = 0;
  std::array<Component, 3> components = {};
  std::optional<Yuv> yuv = {};
  // kCuda: the samples are in the GPU's primary context, and all writes to them have ended. Only
  // models on that GPU can examine such a frame, and nothing can be drawn on it.
  Device memory = Device::kCpu;

  static Frame of(Canvas& canvas);
  // Planes follow one another with no gap. A stride of 0 is that of rows with no padding.
  static Frame of(Format format, void* data, int width, int height, int stride = 0);
};

}  // namespace tare
