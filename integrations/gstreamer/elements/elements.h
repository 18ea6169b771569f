#pragma once

#include <gst/video/gstvideofilter.h>

#include "tare/result.h"

namespace tare::gstreamer {

GType infer_type();
GType overlay_type();

// What the two have in common: their pads, and how they fail.
void describe_filter(void* type_class, const char* name, const char* kind, const char* summary);
void post_error(void* element, const Error& error);

}  // namespace tare::gstreamer
