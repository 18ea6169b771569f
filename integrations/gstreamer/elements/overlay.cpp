// tareoverlay: draws a buffer's regions on its frame.
#include "vision/draw/overlay.h"

#include "base/failure.h"
#include "gstreamer/elements/elements.h"
#include "gstreamer/elements/metadata.h"

namespace tare::gstreamer {
namespace {

struct TareOverlay {
  GstVideoFilter filter;
  vision::Style style;  // under the object's lock
};
using TareOverlayClass = GstVideoFilterClass;

G_DEFINE_TYPE(TareOverlay, tare_overlay, GST_TYPE_VIDEO_FILTER)

enum Property : uint8_t { kBoxes = 1, kLabels, kMasks, kLineWidth, kTextSize };

vision::Style style_of(void* object) {
  GST_OBJECT_LOCK(object);
  const vision::Style style = static_cast<TareOverlay*>(object)->style;
  GST_OBJECT_UNLOCK(object);
  return style;
}

void set_property(GObject* object, guint id, const GValue* value, GParamSpec* /*spec*/) {
  vision::Style& style = reinterpret_cast<TareOverlay*>(object)->style;
  GST_OBJECT_LOCK(object);
  switch (id) {
    case kBoxes: style.boxes = g_value_get_boolean(value) != FALSE; break;
    case kLabels: style.labels = g_value_get_boolean(value) != FALSE; break;
    case kMasks: style.masks = g_value_get_boolean(value) != FALSE; break;
    case kLineWidth: style.line_width = g_value_get_int(value); break;
    default: style.text_size = g_value_get_int(value);
  }
  GST_OBJECT_UNLOCK(object);
}

void get_property(GObject* object, guint id, GValue* value, GParamSpec* /*spec*/) {
  const vision::Style style = style_of(object);
  switch (id) {
    case kBoxes: return g_value_set_boolean(value, style.boxes);
    case kLabels: return g_value_set_boolean(value, style.labels);
    case kMasks: return g_value_set_boolean(value, style.masks);
    case kLineWidth: return g_value_set_int(value, style.line_width);
    default: return g_value_set_int(value, style.text_size);
  }
}

GstFlowReturn draw_frame(GstVideoFilter* filter, GstVideoFrame* video) {
  const Status drawn = guarded([&] {
    const Frame frame = frame_of(*video);
    draw(frame, read_regions(video->buffer, frame.width, frame.height, true), style_of(filter));
  });
  if (!drawn) post_error(filter, drawn.error());
  return drawn ? GST_FLOW_OK : GST_FLOW_ERROR;
}

void tare_overlay_init(TareOverlay* self) { self->style = {}; }

void tare_overlay_class_init(TareOverlayClass* type) {
  describe_filter(type, "tare overlay", "Filter/Effect/Video", "Draws boxes, labels and masks");
  type->transform_frame_ip = draw_frame;
  GObjectClass* object = G_OBJECT_CLASS(type);
  object->set_property = set_property;
  object->get_property = get_property;

  constexpr auto kFlags = static_cast<GParamFlags>(G_PARAM_READWRITE | GST_PARAM_MUTABLE_PLAYING);
  const auto add_switch = [&](Property id, const char* name, const char* help) {
    g_object_class_install_property(object, id,
                                    g_param_spec_boolean(name, name, help, TRUE, kFlags));
  };
  const auto add_size = [&](Property id, const char* name, const char* help) {
    g_object_class_install_property(object, id,
                                    g_param_spec_int(name, name, help, 0, 100, 0, kFlags));
  };
  add_switch(kBoxes, "display-bbox", "Draw each object's box");
  add_switch(kLabels, "display-text", "Write labels and classes");
  add_switch(kMasks, "display-mask", "Tint each pixel by its class");
  add_size(kLineWidth, "border-width", "Pixels across a box's line; 0: by the frame's size");
  add_size(kTextSize, "text-scale", "Pixels for each dot of a letter; 0: by the frame's size");
}

}  // namespace

GType overlay_type() { return tare_overlay_get_type(); }

}  // namespace tare::gstreamer
