// Shows what was found, on the picture itself.
#pragma once

#include "vision/decode/results.h"

namespace tare::vision {

struct Style {
  bool boxes = true;
  bool labels = true;
  bool masks = true;
  int line_width = 0;  // 0: by the size of the frame
  int text_size = 0;   // pixels for each dot of a letter; 0: the same
};

// The frame may have another size than the one in which the regions were found.
void draw(const Frame& frame, const Regions& regions, const Style& style);

}  // namespace tare::vision
