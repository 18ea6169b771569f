// Drawing on a frame, in place and in its own format. What lies outside the frame is left out.
#pragma once

#include <span>
#include <string_view>

#include "io/pictures/frame.h"

namespace tare {

Pixel colour_of(int64_t label);

void fill(const Frame& frame, const Rect& area, const Pixel& colour);
void outline(const Frame& frame, const Rect& area, int thickness, const Pixel& colour);

// Stretches rows of class numbers over the area, and tints each pixel by its class.
constexpr uint8_t kNoClass = 255;
void tint(const Frame& frame, const Rect& area, std::span<const uint8_t> classes, int columns,
          bool skip_class_0);

// Black text on a bar of this colour, each dot `size` pixels wide. Only ASCII has shapes.
Rect caption_size(std::string_view text, int size);
void caption(const Frame& frame, int left, int top, std::string_view text, int size,
             const Pixel& colour);

}  // namespace tare
