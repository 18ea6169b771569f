// tareinfer: runs one of nvinfer's configs on each frame, and attaches what it finds.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <mutex>

#include "gstreamer/elements/elements.h"
#include "gstreamer/elements/metadata.h"
#include "vision/pipeline/cascade.h"

namespace tare::gstreamer {
namespace {

// An application that never reads its bus would otherwise grow without end.
constexpr int kMostUnreadMessages = 256;

struct Property {
  enum class Type : uint8_t { kText, kPath, kList, kNumber, kSwitch, kMode };

  const char* name;
  Type type;
  const char* key;  // that it overrides in the config; or null
  const char* help;
  const char* initial = "";
};

using enum Property::Type;
constexpr std::array<Property, 13> kProperties = {{
    {"config-file-path", kPath, nullptr, "One of nvinfer's configs, as a key file or YAML"},
    {"memory-budget", kText, "memory-budget",
     "A limit, such as 96MiB, on the engine and the element's buffers"},
    {"exclusive", kSwitch, nullptr, "Nothing else in the process uses CUDA, so trim its context"},
    {"post-messages", kSwitch, nullptr, "Post each frame's results on the bus", "1"},
    {"unique-id", kNumber, "gie-unique-id", "The number by which its results are known"},
    {"process-mode", kMode, "process-mode", "Whether it examines frames or objects", "1"},
    {"infer-on-gie-id", kNumber, "operate-on-gie-id", "Examine only that model's objects", "-1"},
    {"infer-on-class-ids", kList, "operate-on-class-ids", "Examine only these classes, as 0:2"},
    {"interval", kNumber, "interval", "Frames to skip after each that is examined"},
    {"batch-size", kNumber, "batch-size", "The most objects to examine at once", "1"},
    {"gpu-id", kNumber, "gpu-id", "Which GPU"},
    {"model-engine-file", kPath, "model-engine-file", "A tare engine, for lack of the model"},
    {"output-tensor-meta", kSwitch, "output-tensor-meta", "Attach the network's raw outputs"},
}};
constexpr guint kLedgerProperty = kProperties.size() + 1;

// In the bin/ of the tree that holds this plugin, or else on the PATH.
std::string tare_program() {
  Dl_info plugin = {};
  if (dladdr(&kProperties, &plugin) == 0) return "tare";
  std::filesystem::path folder = vision::real_path(plugin.dli_fname);
  for (int up = 0; up < 4; ++up) {  // as far as out of lib/ARCHITECTURE/gstreamer-1.0
    folder = folder.parent_path();
    if (access((folder / "bin/tare").c_str(), X_OK) == 0) return folder / "bin/tare";
  }
  return "tare";
}

class Inference {
 public:
  explicit Inference(GstElement* element) : element_(element) {}

  void set(const std::string& property, const std::string& value) {
    const std::lock_guard lock(mutex_);
    values_[property] = value;
  }
  std::optional<std::string> get(const std::string& property) {
    const std::lock_guard lock(mutex_);
    return values_.contains(property) ? std::optional(values_[property]) : std::nullopt;
  }

  void start() {
    const vision::Warn warn = [this](std::string_view text) {
      gst_element_message_full(
          element_, GST_MESSAGE_WARNING, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS,
          g_utf8_make_valid(std::string(text).c_str(), -1), nullptr, "tare", "", 0);
    };
    const std::string path = get("config-file-path").value_or("");
    if (path.empty()) fail("set config-file-path to one of nvinfer's configs");
    vision::InferConfig config = vision::read_infer_config(path, overrides(), warn);
    config.limit_batch(1);
    cascade_.emplace(std::vector{config},
                     vision::Host{.program = tare_program(), .exclusive = get("exclusive") == "1"},
                     warn);
    set("ledger", cascade_->ledger().text());
    frames_ = 0;
  }

  void stop() { cascade_.reset(); }

  bool expect(const GstCaps* caps) { return gst_video_info_from_caps(&info_, caps) != FALSE; }

  // The pixels are only read, so a buffer that shares them with another is not copied.
  void examine(GstBuffer* buffer) {
    const MappedFrame mapped(info_, buffer, GST_MAP_READ);
    const Frame frame = frame_of(mapped.video());
    vision::Picture picture = {frame, frames_++,
                               read_regions(buffer, frame.width, frame.height, false)};
    cascade_->run({&picture, 1});
    if (!picture.examined) return;
    write_regions(buffer, picture.regions);
    if (get("post-messages") != "0" && *unread_ < kMostUnreadMessages) {
      post(picture, GST_BUFFER_PTS(buffer));
    }
  }

 private:
  using Counter = std::shared_ptr<std::atomic<int>>;

  vision::Overrides overrides() {
    vision::Overrides all;
    for (const Property& property : kProperties) {
      std::string value = get(property.name).value_or("");
      if (property.key == nullptr || value.empty()) continue;
      if (property.type == kPath) value = std::filesystem::absolute(value);
      if (property.type == kList) std::replace(value.begin(), value.end(), ':', ';');
      all[property.key] = value;
    }
    return all;
  }

  void post(const vision::Picture& picture, GstClockTime time) {
    const Json head = Json::Object{
        {"frame", picture.number},
        {"time_ms", GST_CLOCK_TIME_IS_VALID(time) ? Json(time / GST_MSECOND) : Json()}};
    GstMessage* message = gst_message_new_element(
        GST_OBJECT(element_),
        gst_structure_new("tareinfer", "frame", G_TYPE_INT64, gint64{picture.number}, "timestamp",
                          G_TYPE_UINT64, time, "json", G_TYPE_STRING,
                          describe(head, picture.regions).dump(-1).c_str(), nullptr));
    ++*unread_;
    const auto when_freed = [](void* held, GstMiniObject* /*message*/) {
      --**std::unique_ptr<Counter>(static_cast<Counter*>(held));
    };
    gst_mini_object_weak_ref(GST_MINI_OBJECT(message), when_freed, new Counter(unread_));
    gst_element_post_message(element_, message);
  }

  GstElement* element_;
  std::mutex mutex_;
  std::map<std::string, std::string> values_;  // of the properties that have been set
  std::optional<vision::Cascade> cascade_;
  GstVideoInfo info_ = {};
  int64_t frames_ = 0;
  Counter unread_ = std::make_shared<std::atomic<int>>(0);  // messages may outlive the element
};

struct TareInfer {
  GstBaseTransform transform;
  Inference* inference;
};
using TareInferClass = GstBaseTransformClass;

G_DEFINE_TYPE(TareInfer, tare_infer, GST_TYPE_BASE_TRANSFORM)

Inference& inference_of(void* element) { return *static_cast<TareInfer*>(element)->inference; }

// No exception may pass through GStreamer.
template <class Body>
bool attempt(void* element, Body body) {
  const Status status = guarded([&] { body(inference_of(element)); });
  if (!status) post_error(element, status.error());
  return static_cast<bool>(status);
}

GParamSpec* spec_of(const Property& property) {
  static constexpr std::array<GEnumValue, 3> kModes = {
      {{1, "Whole frames", "primary"}, {2, "Objects", "secondary"}, {0, nullptr, nullptr}}};
  constexpr auto kFlags = static_cast<GParamFlags>(G_PARAM_READWRITE | GST_PARAM_MUTABLE_READY);
  const char* name = property.name;
  const int initial = std::atoi(property.initial);
  switch (property.type) {
    case kNumber: return g_param_spec_int(name, name, property.help, -1, G_MAXINT, initial, kFlags);
    case kSwitch: return g_param_spec_boolean(name, name, property.help, initial, kFlags);
    case kMode:
      return g_param_spec_enum(name, name, property.help,
                               g_enum_register_static("TareProcessMode", kModes.data()), initial,
                               kFlags);
    default: return g_param_spec_string(name, name, property.help, nullptr, kFlags);
  }
}

std::string text_of(const GValue* value) {
  if (G_VALUE_HOLDS_INT(value)) return std::to_string(g_value_get_int(value));
  if (G_VALUE_HOLDS_ENUM(value)) return std::to_string(g_value_get_enum(value));
  if (G_VALUE_HOLDS_BOOLEAN(value)) return g_value_get_boolean(value) != FALSE ? "1" : "0";
  return g_value_get_string(value) == nullptr ? "" : g_value_get_string(value);
}

void set_property(GObject* object, guint /*id*/, const GValue* value, GParamSpec* spec) {
  inference_of(object).set(spec->name, text_of(value));
}

void get_property(GObject* object, guint /*id*/, GValue* value, GParamSpec* spec) {
  const std::optional<std::string> text = inference_of(object).get(spec->name);
  if (!text) return g_param_value_set_default(spec, value);
  if (G_VALUE_HOLDS_STRING(value)) return g_value_set_string(value, text->c_str());
  gst_value_deserialize(value, text->c_str());
}

void tare_infer_init(TareInfer* self) { self->inference = new Inference(GST_ELEMENT(self)); }

void tare_infer_class_init(TareInferClass* type) {
  describe_filter(type, "tare inference", "Filter/Analyzer/Video",
                  "Runs the model of a DeepStream nvinfer config, within a memory budget");
  GObjectClass* object = G_OBJECT_CLASS(type);
  object->set_property = set_property;
  object->get_property = get_property;
  object->finalize = [](GObject* self) {
    delete &inference_of(self);
    G_OBJECT_CLASS(tare_infer_parent_class)->finalize(self);
  };
  for (guint i = 0; i < kProperties.size(); ++i) {
    g_object_class_install_property(object, i + 1, spec_of(kProperties[i]));
  }
  g_object_class_install_property(
      object, kLedgerProperty,
      g_param_spec_string("ledger", "ledger", "A table of its memory, once it has started", nullptr,
                          G_PARAM_READABLE));

  type->start = [](GstBaseTransform* self) -> gboolean {
    return attempt(self, [](Inference& inference) { inference.start(); });
  };
  type->stop = [](GstBaseTransform* self) -> gboolean {
    return attempt(self, [](Inference& inference) { inference.stop(); });
  };
  type->set_caps = [](GstBaseTransform* self, GstCaps* in, GstCaps* /*out*/) -> gboolean {
    return inference_of(self).expect(in);
  };
  type->transform_ip = [](GstBaseTransform* self, GstBuffer* buffer) {
    const auto examine = [&](Inference& inference) { inference.examine(buffer); };
    return attempt(self, examine) ? GST_FLOW_OK : GST_FLOW_ERROR;
  };
}

}  // namespace

GType infer_type() { return tare_infer_get_type(); }

}  // namespace tare::gstreamer
