// Shows what was found, on the picture itself and in its own format.
#pragma once

#include <map>

#include "tare/vision/findings.h"
#include "tare/vision/settings.h"

namespace tare::vision {

struct Colour {
  Pixel rgb = {};
  uint8_t alpha = 255;  // 0 draws nothing
};

struct Style {
  bool boxes = true;  // and keypoints
  bool labels = true;
  bool masks = true;
  bool track_ids = true;      // in the labels
  int line_width = 0;         // pixels; 0: by the size of the frame
  int text_size = 0;          // the font's, in pixels; 0: the same
  std::string font = "Sans";  // a family; other fonts supply the scripts that it lacks
  Colour text_colour = {};
  std::optional<Colour> text_background = {};  // unset: the box's colour
  // By model and class, either of which may be -1 for any. Unset: a colour for each class, no fill.
  std::map<std::pair<int, int>, Colour> box_colours = {};
  std::map<std::pair<int, int>, Colour> fill_colours = {};
};

// Text is set by Pango, which is opened when there is first any. Without it, there is a warning and
// no text. What lies outside the frame is left out. Use an overlay from one thread at a time.
class TARE_API Overlay {
 public:
  static constexpr int64_t kTextBytes = 16 << 20;  // what Pango and its fonts add to a process

  explicit Overlay(Style style = {}, Warn warn = {});
  Overlay(Overlay&&) noexcept;
  Overlay& operator=(Overlay&&) noexcept;
  ~Overlay();

  Style& style();

  // The frame may have another size than the one in which the regions were found.
  Status draw(const Frame& frame, const Regions& regions);
  // On some rows of a picture of the regions' own size, which start at `top`.
  Status draw_rows(const Frame& rows, int top, const Regions& regions);
  Status line(const Frame& frame, Point from, Point to, const Colour& colour);
  // One line of UTF-8, from its top left corner. Gives the area that it took. A size of 0 is the
  // style's.
  Result<Rect> text(const Frame& frame, int left, int top, std::string_view text,
                    const Colour& colour, const Colour& background, int size = 0);

  struct Impl;

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace tare::vision
