// Between a frame's samples and red, green and blue.
#pragma once

#include "tare/vision/frame.h"

namespace tare {

// Each row is three factors and a constant.
using ColourMatrix = std::array<std::array<float, 4>, 3>;

ColourMatrix to_rgb(const Frame& frame);
Pixel samples_of(const Frame& frame, const Pixel& rgb);

}  // namespace tare
