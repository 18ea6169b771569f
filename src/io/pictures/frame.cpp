#include "io/pictures/frame.h"

#include <algorithm>
#include <cmath>

namespace tare {
namespace {

// Studio range has Y from 16 to 235, and U and V from 16 to 240.
struct Levels {
  explicit Levels(const Frame::Yuv& yuv)
      : black(yuv.full_range ? 0 : 16),
        luma(yuv.full_range ? 1 : 255.0F / 219),
        chroma(yuv.full_range ? 1 : 255.0F / 224) {}

  float black, luma, chroma;
};

}  // namespace

Frame Frame::of(Canvas& canvas) {
  Frame frame = {canvas.width, canvas.height};
  auto* first = reinterpret_cast<uint8_t*>(canvas.pixels.data());
  for (int c = 0; c < 3; ++c) frame.components[c] = {first + c, 3 * canvas.width, 3};
  return frame;
}

ColourMatrix Frame::to_rgb() const {
  if (!yuv) return {{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};
  const Levels range(*yuv);
  const float green = 1 - yuv->red - yuv->blue;
  const float red_of_v = 2 * (1 - yuv->red) * range.chroma;
  const float blue_of_u = 2 * (1 - yuv->blue) * range.chroma;
  const auto row = [&](float u, float v) -> std::array<float, 4> {
    return {range.luma, u, v, -range.black * range.luma - 128 * (u + v)};
  };
  return {row(0, red_of_v), row(-blue_of_u * yuv->blue / green, -red_of_v * yuv->red / green),
          row(blue_of_u, 0)};
}

Pixel Frame::samples_of(const Pixel& rgb) const {
  if (!yuv) return rgb;
  const Levels range(*yuv);
  const auto sample = [](float value) {
    return static_cast<uint8_t>(std::clamp(std::lround(value), 0L, 255L));
  };
  const float y = yuv->red * rgb[0] + (1 - yuv->red - yuv->blue) * rgb[1] + yuv->blue * rgb[2];
  return {sample(range.black + y / range.luma),
          sample(128 + (rgb[2] - y) / (2 * (1 - yuv->blue) * range.chroma)),
          sample(128 + (rgb[0] - y) / (2 * (1 - yuv->red) * range.chroma))};
}

}  // namespace tare
