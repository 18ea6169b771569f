// Where a picture goes in a network's input.
#pragma once

#include "tare/vision/frame.h"

namespace tare {

struct Placement {
  Rect from;  // in the picture
  Rect to;    // in the input
};

// As Ultralytics' predictor does each of these.
enum class Fit : uint8_t {
  kStretch,
  kLetterbox,  // kept in shape, and centred on grey
  kCrop,       // kept in shape, and cut to its middle
};
constexpr int kLetterboxGrey = 114;

Placement fitted(const Rect& box, int width, int height, Fit fit);

}  // namespace tare
