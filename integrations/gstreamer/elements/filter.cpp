#include "gstreamer/elements/filter.h"

#include <gst/base/gstbasetransform.h>

namespace tare::gstreamer {
namespace {

struct Instance {
  GstBaseTransform transform;
  Filter* filter;
  GstVideoInfo info;
};

struct Class {
  GstBaseTransformClass transform;
  const FilterKind* kind;
};

Instance& instance_of(void* element) { return *static_cast<Instance*>(element); }

const FilterKind& kind_of(void* element) {
  return *reinterpret_cast<Class*>(G_OBJECT_GET_CLASS(element))->kind;
}

GstBaseTransformClass* base_class() {
  return GST_BASE_TRANSFORM_CLASS(g_type_class_peek(GST_TYPE_BASE_TRANSFORM));
}

void post(GstElement* element, GstMessageType type, int code, std::string_view message) {
  gst_element_message_full(element, type, GST_RESOURCE_ERROR, code,
                           g_utf8_make_valid(std::string(message).c_str(), -1), nullptr, "tare", "",
                           0);
}

// No exception may pass through GStreamer.
bool call(void* element, const std::function<void(Filter&)>& body) {
  const Status status = attempt([&] { body(*instance_of(element).filter); });
  if (status) return true;
  const bool is_full = status.error().code == ErrorCode::kDoesNotFit;
  post(GST_ELEMENT(element), GST_MESSAGE_ERROR,
       is_full ? GST_RESOURCE_ERROR_NO_SPACE_LEFT : GST_RESOURCE_ERROR_FAILED,
       status.error().message);
  return false;
}

GParamSpec* spec_of(const Property& property) {
  using enum Property::Type;
  static constexpr std::array<GEnumValue, 3> kModes = {
      {{1, "Whole frames", "primary"}, {2, "Objects", "secondary"}, {0, nullptr, nullptr}}};
  constexpr auto kFlags = static_cast<GParamFlags>(G_PARAM_READWRITE | GST_PARAM_MUTABLE_PLAYING);
  const char* name = property.name;
  const char* help = property.help;
  const int initial = std::atoi(property.initial);
  switch (property.type) {
    case kNumber:
      return g_param_spec_int(name, name, help, property.least, property.most, initial, kFlags);
    case kSwitch: return g_param_spec_boolean(name, name, help, initial, kFlags);
    case kMode:
      return g_param_spec_enum(name, name, help,
                               g_enum_register_static("TareProcessMode", kModes.data()), initial,
                               kFlags);
    default:
      return g_param_spec_string(name, name, help,
                                 *property.initial == 0 ? nullptr : property.initial,
                                 property.type == kOutput ? G_PARAM_READABLE : kFlags);
  }
}

std::string text_in(const GValue* value) {
  if (G_VALUE_HOLDS_INT(value)) return std::to_string(g_value_get_int(value));
  if (G_VALUE_HOLDS_ENUM(value)) return std::to_string(g_value_get_enum(value));
  if (G_VALUE_HOLDS_BOOLEAN(value)) return g_value_get_boolean(value) != FALSE ? "1" : "0";
  return g_value_get_string(value) == nullptr ? "" : g_value_get_string(value);
}

void set_up_object(GObjectClass* object, const FilterKind& kind) {
  object->set_property = [](GObject* self, guint, const GValue* value, GParamSpec* spec) {
    instance_of(self).filter->set(spec->name, text_in(value));
  };
  object->get_property = [](GObject* self, guint, GValue* value, GParamSpec* spec) {
    const std::string text = instance_of(self).filter->text(spec->name);
    if (text.empty()) return g_param_value_set_default(spec, value);
    if (G_VALUE_HOLDS_STRING(value)) return g_value_set_string(value, text.c_str());
    gst_value_deserialize(value, text.c_str());
  };
  object->finalize = [](GObject* self) {
    delete instance_of(self).filter;
    G_OBJECT_CLASS(base_class())->finalize(self);
  };
  for (guint i = 0; i < kind.properties.size(); ++i) {
    g_object_class_install_property(object, i + 1, spec_of(kind.properties[i]));
  }
}

void set_up_transform(GstBaseTransformClass* type) {
  type->start = [](GstBaseTransform* self) -> gboolean { return call(self, &Filter::start); };
  type->stop = [](GstBaseTransform* self) -> gboolean { return call(self, &Filter::stop); };
  type->set_caps = [](GstBaseTransform* self, GstCaps* in, GstCaps* /*out*/) {
    return gst_video_info_from_caps(&instance_of(self).info, in);
  };
  type->sink_event = [](GstBaseTransform* self, GstEvent* event) {
    call(self, [&](Filter& filter) { filter.on_event(GST_EVENT_TYPE(event)); });
    return base_class()->sink_event(self, event);
  };
  type->transform_ip = [](GstBaseTransform* self, GstBuffer* buffer) {
    const auto process = [&](Filter& filter) { filter.process(buffer, instance_of(self).info); };
    return call(self, process) ? GST_FLOW_OK : GST_FLOW_ERROR;
  };
}

void set_up_class(void* type, void* data) {
  const auto& kind = *static_cast<const FilterKind*>(data);
  static_cast<Class*>(type)->kind = &kind;
  set_up_object(G_OBJECT_CLASS(type), kind);
  set_up_transform(GST_BASE_TRANSFORM_CLASS(type));
  auto* element = GST_ELEMENT_CLASS(type);
  gst_element_class_set_static_metadata(element, kind.title, kind.category, kind.summary, "tare");
  const Owned<GstCaps> caps(gst_caps_from_string(kind.caps));
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps.get()));
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps.get()));
}

}  // namespace

void Filter::set(const std::string& property, const std::string& value) {
  const std::lock_guard lock(mutex_);
  values_[property] = value;
}

void Filter::restore(Values values) {
  const std::lock_guard lock(mutex_);
  values_ = std::move(values);
}

Filter::Values Filter::values() const {
  const std::lock_guard lock(mutex_);
  return values_;
}

std::string Filter::text(const std::string& property) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = values_.find(property); found != values_.end()) return found->second;
  for (const Property& each : kind_of(element_).properties) {
    if (each.name == property) return each.initial;
  }
  return "";
}

int Filter::number(const std::string& property) const { return std::atoi(text(property).c_str()); }

void Filter::warn(std::string_view message) const {
  post(element_, GST_MESSAGE_WARNING, GST_RESOURCE_ERROR_SETTINGS, message);
}

vision::Warn Filter::warner() const {
  return [this](std::string_view message) { warn(message); };
}

GstClockTime Filter::stream_time(const GstBuffer* buffer) const {
  const GstSegment& segment = instance_of(element_).transform.segment;
  if (segment.format != GST_FORMAT_TIME) return buffer->pts;
  return gst_segment_to_stream_time(&segment, GST_FORMAT_TIME, buffer->pts);
}

bool register_filter(GstPlugin* plugin, const FilterKind& kind) {
  const GTypeInfo type = {.class_size = sizeof(Class),
                          .class_init = set_up_class,
                          .class_data = &kind,
                          .instance_size = sizeof(Instance),
                          .instance_init = [](GTypeInstance* self, void* own_class) {
                            const FilterKind& own = *static_cast<Class*>(own_class)->kind;
                            instance_of(self).filter = own.make(GST_ELEMENT_CAST(self)).release();
                          }};
  return gst_element_register(
             plugin, kind.name, GST_RANK_NONE,
             g_type_register_static(GST_TYPE_BASE_TRANSFORM, kind.type_name, &type, {})) != FALSE;
}

}  // namespace tare::gstreamer
