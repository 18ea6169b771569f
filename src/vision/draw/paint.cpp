#include "vision/draw/paint.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "io/pictures/frame.h"

namespace tare::vision {
namespace {

Rect visible(const Frame& frame, const Rect& area) {
  const int left = std::max(area.left, 0);
  const int top = std::max(area.top, 0);
  return {left, top, std::min(area.right(), frame.width) - left,
          std::min(area.bottom(), frame.height) - top};
}

// The first pixel of the sample that holds this one.
int sample_start(int pixel, int shift) { return pixel >> shift << shift; }

// `share(x, y)` is how much of the colour a pixel gets, up to 255.
template <class Share>
void blend_over(const Frame& frame, const Rect& area, const Pixel& colour, Share share) {
  const Rect part = visible(frame, area);
  if (part.empty()) return;
  const Pixel samples = samples_of(frame, colour);
  for (int c = 0; c < 3; ++c) {
    const Frame::Component to = frame.components[c];
    for (int y = sample_start(part.top, to.shift_y); y < part.bottom(); y += 1 << to.shift_y) {
      uint8_t* sample = to.row(y) + to.column(part.left);
      for (int x = sample_start(part.left, to.shift_x); x < part.right(); x += 1 << to.shift_x) {
        const int alpha = share(std::max(x, part.left), std::max(y, part.top));
        *sample = (*sample * (255 - alpha) + samples[c] * alpha + 127) / 255;
        sample += to.step;
      }
    }
  }
}

}  // namespace

// Hues a golden angle apart, so that neighbouring classes differ most.
Pixel colour_of(int64_t label) {
  const double hue = 6 * std::fmod(static_cast<double>(label) * 0.381966, 1.0);
  const auto channel = [&](double shift) {
    const double along = std::fmod(shift + hue, 6.0);
    return static_cast<uint8_t>(255 - 215 * std::clamp(std::min(along, 4 - along), 0.0, 1.0));
  };
  return {channel(5), channel(3), channel(1)};
}

void fill(const Frame& frame, const Rect& area, const Colour& colour) {
  if (colour.alpha > 0) blend_over(frame, area, colour.rgb, [&](int, int) { return colour.alpha; });
}

void stencil(const Frame& frame, const Rect& area, std::span<const uint8_t> coverage,
             const Colour& colour) {
  blend_over(frame, area, colour.rgb, [&](int x, int y) {
    return coverage[(y - area.top) * area.width + x - area.left] * colour.alpha / 255;
  });
}

void outline(const Frame& frame, const Rect& area, int thickness, const Colour& colour) {
  const int across = std::min(thickness, area.width);
  const int down = std::min(thickness, area.height);
  const int between = area.height - 2 * down;
  fill(frame, {area.left, area.top, area.width, down}, colour);
  fill(frame, {area.left, area.bottom() - down, area.width, down}, colour);
  fill(frame, {area.left, area.top + down, across, between}, colour);
  fill(frame, {area.right() - across, area.top + down, across, between}, colour);
}

// A run across the line for each pixel along its longer axis.
void stroke(const Frame& frame, Point from, Point to, int thickness, const Colour& colour) {
  if (!std::isfinite(from.x + from.y + to.x + to.y)) return;
  const bool is_steep = std::abs(to.y - from.y) > std::abs(to.x - from.x);
  if (is_steep) std::tie(from, to) = std::pair(Point{from.y, from.x}, Point{to.y, to.x});
  if (from.x > to.x) std::swap(from, to);
  const double slope = to.x > from.x ? (double{to.y} - from.y) / (double{to.x} - from.x) : 0;
  const auto run = static_cast<int>(std::lround(thickness * std::hypot(1.0, slope)));
  const double length = is_steep ? frame.height : frame.width;
  const auto end = static_cast<int>(std::clamp(std::floor(to.x) + 1.0, 0.0, length));
  for (auto at = static_cast<int>(std::clamp<double>(from.x, 0, length)); at < end; ++at) {
    const auto first = static_cast<int>(std::lround(
        std::clamp(from.y + (double{0.5} + at - from.x) * slope - run / 2.0, -1e6, 1e6)));
    fill(frame, is_steep ? Rect{first, at, run, 1} : Rect{at, first, 1, run}, colour);
  }
}

void tint(const Frame& frame, const Rect& area, const Mask& mask, const Pixel& own) {
  const std::span<const uint8_t> classes = mask.classes.data;
  const int columns = mask.width;
  const Rect part = visible(frame, area);
  if (part.empty() || columns <= 0 || std::ssize(classes) < columns) return;
  const int64_t rows = std::ssize(classes) / columns;
  const auto nearest = [](int pixel, int64_t cells, int pixels) {
    return (2 * int64_t{std::max(pixel, 0)} + 1) * cells / (2 * int64_t{pixels});
  };
  std::array<bool, 256> tinted = {};
  for (const uint8_t label : classes) tinted[label] = true;
  tinted[kNoClass] = false;
  tinted[0] &= !mask.has_background;
  std::array<Pixel, 256> tints = {};
  for (int label = 0; label < 256; ++label) {
    if (tinted[label]) tints[label] = samples_of(frame, mask.is_instance ? own : colour_of(label));
  }

  std::vector<int> cells;  // behind the samples of a row
  for (int c = 0; c < 3; ++c) {
    const Frame::Component to = frame.components[c];
    cells.clear();
    for (int x = sample_start(part.left, to.shift_x); x < part.right(); x += 1 << to.shift_x) {
      cells.push_back(static_cast<int>(nearest(x - area.left, columns, area.width)));
    }
    for (int y = sample_start(part.top, to.shift_y); y < part.bottom(); y += 1 << to.shift_y) {
      const uint8_t* labels = &classes[nearest(y - area.top, rows, area.height) * columns];
      if (std::none_of(labels, labels + columns, [&](uint8_t l) { return tinted[l]; })) continue;
      uint8_t* sample = to.row(y) + to.column(part.left);
      for (const int cell : cells) {
        if (tinted[labels[cell]]) *sample = (*sample + tints[labels[cell]][c]) / 2;
        sample += to.step;
      }
    }
  }
}

}  // namespace tare::vision
