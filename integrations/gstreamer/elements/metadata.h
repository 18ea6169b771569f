// Regions as a buffer's GstVideoRegionOfInterestMeta. docs/video.md has their fields.
#pragma once

#include "gstreamer/support.h"
#include "vision/decode/results.h"

namespace tare::gstreamer {

// The frame and the buffer's objects, whichever element found them. Their classes and masks come
// too if they are `to_draw`.
vision::Regions read_regions(GstBuffer* buffer, int width, int height, bool to_draw);

// Adds what has joined the regions since they were read from this buffer, not to draw.
void write_regions(GstBuffer* buffer, const vision::Regions& regions);

}  // namespace tare::gstreamer
