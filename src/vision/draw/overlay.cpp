#include "tare/vision/overlay.h"

#include <algorithm>
#include <utility>

#include "base/failure.h"
#include "vision/draw/font.h"
#include "vision/draw/paint.h"

namespace tare::vision {
namespace {

constexpr Pixel kPlain = {230, 230, 230};
constexpr float kVisible = 0.5F;  // a keypoint's least score

// The limbs between COCO's keypoints.
constexpr size_t kCocoPoints = 17;
constexpr std::pair<int, int> kCocoLimbs[] = {
    {0, 1},  {0, 2},  {1, 3},  {2, 4},   {5, 6},   {5, 7},   {7, 9},   {6, 8},
    {8, 10}, {5, 11}, {6, 12}, {11, 12}, {11, 13}, {13, 15}, {12, 14}, {14, 16}};

// Some rows of a picture, and where the regions' pixels are in them.
struct Surface {
  Point at(float x, float y) const {
    return {x * static_cast<float>(size.width) / static_cast<float>(whole.width),
            y * static_cast<float>(size.height) / static_cast<float>(whole.height) -
                static_cast<float>(top)};
  }
  Rect at(const Rect& box) const {
    const auto x = [&](int64_t edge) { return static_cast<int>(edge * size.width / whole.width); };
    const auto y = [&](int64_t edge) {
      return static_cast<int>(edge * size.height / whole.height);
    };
    return {x(box.left), y(box.top) - top, x(box.right()) - x(box.left),
            y(box.bottom()) - y(box.top)};
  }

  const Frame& frame;
  Rect whole;  // in the regions' pixels
  Rect size;   // and in the frame's
  int top;
};

std::optional<Colour> colour_in(const std::map<std::pair<int, int>, Colour>& colours,
                                const Verdict& of) {
  for (const auto& key :
       {std::pair(of.model, of.class_id), {-1, of.class_id}, {of.model, -1}, {-1, -1}}) {
    if (const auto found = colours.find(key); found != colours.end()) return found->second;
  }
  return std::nullopt;
}

void draw_keypoints(const Surface& surface, std::span<const Keypoint> points, int width,
                    const Colour& colour) {
  const auto place = [&](const Keypoint& point) { return surface.at(point.x, point.y); };
  for (const auto& [a, b] : kCocoLimbs) {
    if (points.size() != kCocoPoints || std::min(points[a].score, points[b].score) < kVisible)
      continue;
    stroke(surface.frame, place(points[a]), place(points[b]), width, colour);
  }
  for (int i = 0; i < std::ssize(points); ++i) {
    if (points[i].score < kVisible) continue;
    const auto [x, y] = place(points[i]);
    const float reach = 1.5F * static_cast<float>(width);
    stroke(surface.frame, {x - reach, y}, {x + reach - 1, y}, 3 * width, {colour_of(i)});
  }
}

void check_drawable(const Frame& frame) {
  if (frame.memory != Device::kCpu)
    fail(ErrorCode::kUnsupported, "a frame on the GPU cannot be drawn on");
  if (frame.components[0].data == nullptr)
    fail(ErrorCode::kInvalidArgument, "the frame has no pixels");
}

}  // namespace

struct Overlay::Impl {
  int line_width(const Rect& size) const {
    return style.line_width > 0 ? style.line_width
                                : std::max(2, std::max(size.width, size.height) / 600);
  }

  // Null without Pango.
  const Lettering* letter(std::string_view text, const Rect& size, int pixels = 0) {
    if (!std::exchange(has_sought_pango, true)) {
      const Status opened = guarded([&] { typesetter.emplace(); });
      if (!opened && warn) warn("no text is drawn: " + opened.error().message);
    }
    if (pixels <= 0) pixels = style.text_size;
    if (pixels <= 0) pixels = std::max(12, std::max(size.width, size.height) / 80);
    return typesetter ? &typesetter->set(text, style.font, pixels) : nullptr;
  }

  static int margin_of(const Lettering& text) { return text.height / 5; }

  static Rect caption(const Frame& frame, int left, int top, const Lettering& text,
                      const Colour& colour, const Colour& background) {
    const Rect bar = {left, top, text.width + 2 * margin_of(text), text.height};
    fill(frame, bar, background);
    stencil(frame, {left + margin_of(text), top, text.width, text.height}, text.coverage, colour);
    return bar;
  }

  Colour colour_for(const Region& region) const {
    const int label = region.detection.class_id;
    return colour_in(style.box_colours, region.detection)
        .value_or(Colour{label < 0 ? kPlain : colour_of(label)});
  }

  void draw_object(const Surface& surface, const Region& object) const {
    const int width = line_width(surface.size);
    const Colour colour = colour_for(object);
    if (object.rotated) {
      const std::array<Point, 4> corners = object.rotated->corners();
      for (size_t i = 0; i < 4; ++i) {
        const Point next = corners[(i + 1) % 4];
        stroke(surface.frame, surface.at(corners[i].x, corners[i].y), surface.at(next.x, next.y),
               width, colour);
      }
    } else {
      if (const auto inside = colour_in(style.fill_colours, object.detection))
        fill(surface.frame, surface.at(object.box), *inside);
      outline(surface.frame, surface.at(object.box), width, colour);
    }
    draw_keypoints(surface, object.keypoints, width, colour);
  }

  void draw_label(const Surface& surface, const Region& region) {
    std::string text = region.detection.label;
    if (style.track_ids && region.track_id) text += fmt::format(" {}", *region.track_id);
    for (const Verdict& verdict : region.classes)
      text += (text.empty() ? "" : ", ") + verdict.label;
    const Lettering* letters = text.empty() ? nullptr : letter(text, surface.size);
    if (letters == nullptr) return;
    const Rect box = surface.at(region.box);
    const int last = surface.size.width - letters->width - 2 * margin_of(*letters);
    caption(surface.frame, std::max(std::min(box.left, last), 0),
            std::max(box.top - letters->height, -surface.top), *letters, style.text_colour,
            style.text_background.value_or(colour_for(region)));
  }

  void draw(const Surface& surface, const Regions& regions) {
    check_drawable(surface.frame);
    if (surface.whole.empty()) return;
    for (const Region& region : regions) {
      for (const Mask& mask : style.masks ? std::span(region.masks) : std::span<const Mask>()) {
        tint(surface.frame, surface.at(region.box), mask, colour_for(region).rgb);
      }
    }
    for (size_t i = 1; style.boxes && i < regions.size(); ++i) draw_object(surface, regions[i]);
    for (size_t i = 0; style.labels && i < regions.size(); ++i) draw_label(surface, regions[i]);
  }

  Style style;
  Warn warn;
  std::optional<Typesetter> typesetter = {};
  bool has_sought_pango = false;
};

Overlay::Overlay(Style style, Warn warn) : impl_(new Impl{std::move(style), std::move(warn)}) {}
Overlay::Overlay(Overlay&&) noexcept = default;
Overlay& Overlay::operator=(Overlay&&) noexcept = default;
Overlay::~Overlay() = default;

Style& Overlay::style() { return impl_->style; }

Status Overlay::draw(const Frame& frame, const Regions& regions) {
  if (regions.empty()) return {};
  return guarded([&] {
    impl_->draw({frame, regions[0].box, {0, 0, frame.width, frame.height}, 0}, regions);
  });
}

Status Overlay::draw_rows(const Frame& rows, int top, const Regions& regions) {
  if (regions.empty()) return {};
  return guarded([&] { impl_->draw({rows, regions[0].box, regions[0].box, top}, regions); });
}

Status Overlay::line(const Frame& frame, Point from, Point to, const Colour& colour) {
  return guarded([&] {
    check_drawable(frame);
    stroke(frame, from, to, impl_->line_width({0, 0, frame.width, frame.height}), colour);
  });
}

Result<Rect> Overlay::text(const Frame& frame, int left, int top, std::string_view text,
                           const Colour& colour, const Colour& background, int size) {
  return guarded([&] {
    check_drawable(frame);
    const Lettering* letters = impl_->letter(text, {0, 0, frame.width, frame.height}, size);
    return letters == nullptr ? Rect{left, top}
                              : Impl::caption(frame, left, top, *letters, colour, background);
  });
}

}  // namespace tare::vision
