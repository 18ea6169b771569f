// Regions as a buffer's GstVideoRegionOfInterestMeta. docs/gstreamer.md has their fields.
#pragma once

#include "gstreamer/support.h"

namespace tare::gstreamer {

// Whether a detector has looked at the frame. No objects are no news if it has skipped it.
enum class Detection : uint8_t { kUnknown, kSkipped, kRan };
Detection detection_of(GstBuffer* buffer);

// The frame and the buffer's objects, whichever element found them, with their tracks. All else
// that can be drawn comes too if they are to be `whole`.
vision::Regions read_regions(GstBuffer* buffer, const GstVideoInfo& info, bool whole);

// Adds what has joined the regions since they were read from this buffer, not whole.
void write_regions(GstBuffer* buffer, const vision::Regions& regions, Detection detection);

}  // namespace tare::gstreamer
