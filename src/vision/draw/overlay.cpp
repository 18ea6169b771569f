#include "vision/draw/overlay.h"

#include <algorithm>

#include "vision/draw/paint.h"

namespace tare::vision {
namespace {

constexpr Pixel kPlain = {230, 230, 230};

Rect scaled(const Rect& box, const Rect& whole, const Frame& frame) {
  const auto x = [&](int64_t at) { return static_cast<int>(at * frame.width / whole.width); };
  const auto y = [&](int64_t at) { return static_cast<int>(at * frame.height / whole.height); };
  return {x(box.left), y(box.top), x(box.right()) - x(box.left), y(box.bottom()) - y(box.top)};
}

std::string text_of(const Region& region) {
  std::string text = region.detection.label;
  for (const Verdict& verdict : region.classes) text += (text.empty() ? "" : ", ") + verdict.label;
  return text;
}

}  // namespace

void draw(const Frame& frame, const Regions& regions, const Style& style) {
  if (regions.empty() || regions[0].box.empty()) return;
  const Rect& whole = regions[0].box;
  const int usual = std::max(2, std::max(frame.width, frame.height) / 600);
  const int text_size = style.text_size > 0 ? style.text_size : usual;

  for (const Region& region : regions) {
    for (const Mask& mask : style.masks ? std::span(region.masks) : std::span<const Mask>()) {
      tint(frame, scaled(region.box, whole, frame), mask.classes.data, mask.width,
           mask.has_background);
    }
  }
  for (const Region& region : regions) {
    const Rect box = scaled(region.box, whole, frame);
    const int label = region.detection.class_id;
    const Pixel colour = label < 0 ? kPlain : colour_of(label);
    if (style.boxes && &region != &regions[0]) {
      outline(frame, box, style.line_width > 0 ? style.line_width : usual, colour);
    }
    const std::string text = text_of(region);
    if (!style.labels || text.empty()) continue;
    const Rect bar = caption_size(text, text_size);
    caption(frame, std::max(std::min(box.left, frame.width - bar.width), 0),
            std::max(box.top - bar.height, 0), text, text_size, colour);
  }
}

}  // namespace tare::vision
