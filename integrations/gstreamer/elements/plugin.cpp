#include "gstreamer/elements/elements.h"
#include "gstreamer/support.h"

namespace tare::gstreamer {

void describe_filter(void* type_class, const char* name, const char* kind, const char* summary) {
  auto* element = static_cast<GstElementClass*>(type_class);
  gst_element_class_set_static_metadata(element, name, kind, summary, "tare");
  const Owned<GstCaps> caps(gst_caps_from_string(TARE_VIDEO_CAPS));
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps.get()));
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps.get()));
}

void post_error(void* element, const Error& error) {
  const int code = error.code == ErrorCode::kDoesNotFit ? GST_RESOURCE_ERROR_NO_SPACE_LEFT
                                                        : GST_RESOURCE_ERROR_FAILED;
  gst_element_message_full(GST_ELEMENT(element), GST_MESSAGE_ERROR, GST_RESOURCE_ERROR, code,
                           g_utf8_make_valid(error.message.c_str(), -1), nullptr, "tare", "", 0);
}

namespace {

gboolean register_elements(GstPlugin* plugin) {
  return gst_element_register(plugin, "tareinfer", GST_RANK_NONE, infer_type()) &&
         gst_element_register(plugin, "tareoverlay", GST_RANK_NONE, overlay_type());
}

}  // namespace
}  // namespace tare::gstreamer

// GStreamer refuses a plugin that claims a later version than its own.
#define PACKAGE "tare"
GST_PLUGIN_DEFINE(1, 14, tare, "Neural networks on video, within a memory budget",
                  tare::gstreamer::register_elements, TARE_VERSION, GST_LICENSE_UNKNOWN, "tare",
                  "Unknown package origin")
