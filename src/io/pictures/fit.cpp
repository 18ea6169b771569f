#include "io/pictures/fit.h"

#include <algorithm>
#include <cmath>

namespace tare {

Placement fitted(const Rect& box, int width, int height, Fit fit) {
  const Rect input = {0, 0, width, height};
  // The largest of that shape within the area, in its middle. Halves go to even, as in Python.
  const auto centred = [](const Rect& shape, const Rect& area) -> Rect {
    const double gain = std::min(static_cast<double>(area.width) / shape.width,
                                 static_cast<double>(area.height) / shape.height);
    const int across = std::max(static_cast<int>(std::nearbyint(shape.width * gain)), 1);
    const int down = std::max(static_cast<int>(std::nearbyint(shape.height * gain)), 1);
    return {area.left + (area.width - across) / 2, area.top + (area.height - down) / 2, across,
            down};
  };
  return {fit == Fit::kCrop ? centred(input, box) : box,
          fit == Fit::kLetterbox ? centred(box, input) : input};
}

}  // namespace tare
