#include "vision/draw/paint.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tare {
namespace {

constexpr int kGlyphWidth = 5;
constexpr int kGlyphHeight = 7;

// From ' ' to '~'. Each byte is a row of five dots, and the top row comes first.
constexpr std::array<uint64_t, 95> kGlyphs = {
    0x00000000000000, 0x04040404040004, 0x0A0A0000000000, 0x0A0A1F0A1F0A0A, 0x040F140E051E04,
    0x18190204081303, 0x0C12140815120D, 0x04040000000000, 0x02040808080402, 0x08040202020408,
    0x0004150E150400, 0x0004041F040400, 0x00000000040408, 0x0000000E000000, 0x00000000000C0C,
    0x01010204081010, 0x0E11131519110E, 0x040C040404040E, 0x0E11010608101F, 0x0E11010601110E,
    0x02060A121F0202, 0x1F101E0101110E, 0x0608101E11110E, 0x1F010204080808, 0x0E11110E11110E,
    0x0E11110F01020C, 0x00000400000400, 0x00000400000408, 0x02040810080402, 0x00001F001F0000,
    0x08040201020408, 0x0E110102040004, 0x0E11171517100F, 0x040A11111F1111, 0x1E11111E11111E,
    0x0E11101010110E, 0x1E11111111111E, 0x1F10101E10101F, 0x1F10101E101010, 0x0E11101311110F,
    0x1111111F111111, 0x0E04040404040E, 0x0101010101110E, 0x11121418141211, 0x1010101010101F,
    0x111B1515111111, 0x11111915131111, 0x0E11111111110E, 0x1E11111E101010, 0x0E11111115120D,
    0x1E11111E141211, 0x0E11100E01110E, 0x1F040404040404, 0x1111111111110E, 0x11111111110A04,
    0x11111115151B11, 0x11110A040A1111, 0x11110A04040404, 0x1F01020408101F, 0x0E08080808080E,
    0x10100804020101, 0x0E02020202020E, 0x040A1100000000, 0x0000000000001F, 0x08040000000000,
    0x00000E010F110F, 0x10101E1111111E, 0x00000F1010100F, 0x01010F1111110F, 0x00000E111F100E,
    0x0609081C080808, 0x00000F110F010E, 0x10101E11111111, 0x04000C0404040E, 0x0200060202120C,
    0x10101214181412, 0x0C04040404040E, 0x00001A15151515, 0x00001E11111111, 0x00000E1111110E,
    0x00001E111E1010, 0x00000F110F0101, 0x00001619101010, 0x00000F100E011E, 0x08081C08080906,
    0x0000111111110F, 0x00001111110A04, 0x0000111115150A, 0x0000110A040A11, 0x000011110F010E,
    0x00001F0204081F, 0x03040408040403, 0x04040404040404, 0x18040402040418, 0x00000815020000};

// One for each character of UTF-8 text.
std::vector<uint64_t> glyphs_of(std::string_view text) {
  std::vector<uint64_t> glyphs;
  for (const unsigned char c : text) {
    if ((c & 0xC0) != 0x80) glyphs.push_back(kGlyphs[(c >= ' ' && c <= '~' ? c : '?') - ' ']);
  }
  return glyphs;
}

Rect visible(const Frame& frame, const Rect& area) {
  const int left = std::max(area.left, 0);
  const int top = std::max(area.top, 0);
  return {left, top, std::min(area.right(), frame.width) - left,
          std::min(area.bottom(), frame.height) - top};
}

// The first pixel of the sample that holds this one.
int sample_start(int pixel, int shift) { return pixel >> shift << shift; }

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

void fill(const Frame& frame, const Rect& area, const Pixel& colour) {
  const Rect part = visible(frame, area);
  if (part.empty()) return;
  const Pixel samples = frame.samples_of(colour);
  for (int c = 0; c < 3; ++c) {
    const Frame::Component to = frame.components[c];
    const int last = to.column(part.right() - 1);
    for (int y = sample_start(part.top, to.shift_y); y < part.bottom(); y += 1 << to.shift_y) {
      uint8_t* row = to.row(y);
      for (int at = to.column(part.left); at <= last; at += to.step) row[at] = samples[c];
    }
  }
}

void outline(const Frame& frame, const Rect& area, int thickness, const Pixel& colour) {
  const int across = std::min(thickness, area.width);
  const int down = std::min(thickness, area.height);
  fill(frame, {area.left, area.top, area.width, down}, colour);
  fill(frame, {area.left, area.bottom() - down, area.width, down}, colour);
  fill(frame, {area.left, area.top, across, area.height}, colour);
  fill(frame, {area.right() - across, area.top, across, area.height}, colour);
}

void tint(const Frame& frame, const Rect& area, std::span<const uint8_t> classes, int columns,
          bool skip_class_0) {
  const Rect part = visible(frame, area);
  if (part.empty() || columns <= 0 || std::ssize(classes) < columns) return;
  const int64_t rows = std::ssize(classes) / columns;
  const auto nearest = [](int pixel, int64_t cells, int pixels) {
    return (2 * int64_t{std::max(pixel, 0)} + 1) * cells / (2 * int64_t{pixels});
  };
  std::array<bool, 256> tinted = {};
  for (const uint8_t label : classes) tinted[label] = true;
  tinted[kNoClass] = false;
  tinted[0] &= !skip_class_0;
  std::array<Pixel, 256> tints = {};
  for (int label = 0; label < 256; ++label) {
    if (tinted[label]) tints[label] = frame.samples_of(colour_of(label));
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

// A dot of margin goes around every character.
Rect caption_size(std::string_view text, int size) {
  const auto count = static_cast<int>(glyphs_of(text).size());
  return {0, 0, (count * (kGlyphWidth + 1) + 1) * size, (kGlyphHeight + 2) * size};
}

void caption(const Frame& frame, int left, int top, std::string_view text, int size,
             const Pixel& colour) {
  const Rect bar = caption_size(text, size);
  fill(frame, {left, top, bar.width, bar.height}, colour);
  for (const uint64_t glyph : glyphs_of(text)) {
    for (int y = 1; y <= kGlyphHeight; ++y) {
      for (int x = 1; x <= kGlyphWidth; ++x) {
        if ((glyph >> (8 * (kGlyphHeight - y) + kGlyphWidth - x) & 1) == 0) continue;
        fill(frame, {left + x * size, top + y * size, size, size}, {0, 0, 0});
      }
    }
    left += (kGlyphWidth + 1) * size;
  }
}

}  // namespace tare
