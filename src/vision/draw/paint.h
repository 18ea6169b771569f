// Drawing on a frame, in place and in its own format. What lies outside the frame is left out.
#pragma once

#include "tare/vision/overlay.h"

namespace tare::vision {

Pixel colour_of(int64_t label);

void fill(const Frame& frame, const Rect& area, const Colour& colour);
void outline(const Frame& frame, const Rect& area, int thickness, const Colour& colour);
void stroke(const Frame& frame, Point from, Point to, int thickness, const Colour& colour);

// Stretches the mask over the area, and tints each pixel by its class, or an instance's with `own`.
void tint(const Frame& frame, const Rect& area, const Mask& mask, const Pixel& own);

// Rows that say how much of each of the area's pixels the colour covers, up to 255.
void stencil(const Frame& frame, const Rect& area, std::span<const uint8_t> coverage,
             const Colour& colour);

}  // namespace tare::vision
