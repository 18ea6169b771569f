#include "gstreamer/elements/filter.h"

namespace tare::gstreamer {
namespace {

gboolean register_elements(GstPlugin* plugin) {
  for (const FilterKind* kind : {&kInfer, &kTracker, &kAnalytics, &kOverlay}) {
    if (!register_filter(plugin, *kind)) return FALSE;
  }
  return TRUE;
}

}  // namespace
}  // namespace tare::gstreamer

// GStreamer refuses a plugin that claims a later version than its own.
#define PACKAGE "tare"
GST_PLUGIN_DEFINE(1, 14, tare, "Neural networks on video, within a memory budget",
                  tare::gstreamer::register_elements, TARE_VERSION, GST_LICENSE_UNKNOWN, "tare",
                  "Unknown package origin")
