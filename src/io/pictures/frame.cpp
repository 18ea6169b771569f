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
  return of(Format::kRgb, canvas.pixels.data(), canvas.width, canvas.height);
}

Frame Frame::of(Format format, void* data, int width, int height, int stride) {
  Frame frame = {width, height};
  auto* const first = static_cast<uint8_t*>(data);
  if (format == Format::kNv12 || format == Format::kI420) {
    const bool is_paired = format == Format::kNv12;
    if (stride == 0) stride = is_paired ? width + width % 2 : width;
    const int half = (stride + 1) / 2;
    uint8_t* const u = first + ptrdiff_t{stride} * height;
    frame.yuv = Yuv{};
    frame.components[0] = {first, stride};
    for (int c = 0; c < 2; ++c) {
      frame.components[1 + c] =
          is_paired ? Component{u + c, stride, 2, 1, 1, 1}
                    : Component{u + ptrdiff_t{c} * half * ((height + 1) / 2), half, 1, 1, 1, 1 + c};
    }
    return frame;
  }
  const bool is_grey = format == Format::kGrey;
  const bool blue_first = format == Format::kBgr || format == Format::kBgra;
  const int step = format == Format::kRgba || format == Format::kBgra ? 4 : 3;
  for (int c = 0; c < 3; ++c) {
    Component& each = frame.components[blue_first ? 2 - c : c];
    each = is_grey ? Component{first, width} : Component{first + c, step * width, step};
    if (stride != 0) each.stride = stride;
  }
  return frame;
}

ColourMatrix to_rgb(const Frame& frame) {
  const std::optional<Frame::Yuv>& yuv = frame.yuv;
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

Pixel samples_of(const Frame& frame, const Pixel& rgb) {
  const std::optional<Frame::Yuv>& yuv = frame.yuv;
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
