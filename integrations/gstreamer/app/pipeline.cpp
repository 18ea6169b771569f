#include "gstreamer/app/pipeline.h"

#include <utility>

namespace tare::gstreamer {
namespace {

constexpr auto kEndings = static_cast<GstMessageType>(GST_MESSAGE_ERROR | GST_MESSAGE_EOS);

// Left alone, each pipeline would make a CUDA context of its own, of hundreds of megabytes. The
// first that needs one makes it, and the others wait for that.
void share_cuda_context(GstMessage* message) {
  constexpr const char* kType = "gst.cuda.context";
  static std::mutex mutex;
  static std::condition_variable made;
  static GstContext* shared = nullptr;
  static bool is_being_made = false;
  std::unique_lock lock(mutex);
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_HAVE_CONTEXT) {
    GstContext* context = nullptr;
    gst_message_parse_have_context(message, &context);
    if (shared == nullptr && gst_context_has_context_type(context, kType) != FALSE) {
      shared = gst_context_ref(context);
      made.notify_all();
    }
    return gst_context_unref(context);
  }
  const char* type = nullptr;
  gst_message_parse_context_type(message, &type);
  if (g_strcmp0(type, kType) != 0 || !std::exchange(is_being_made, true)) return;
  if (!made.wait_for(lock, std::chrono::seconds(5), [] { return shared != nullptr; })) return;
  lock.unlock();
  gst_element_set_context(GST_ELEMENT(GST_MESSAGE_SRC(message)), shared);
}

GstBusSyncReply keep_endings(GstBus* /*bus*/, GstMessage* message, void* event) {
  const GstMessageType type = GST_MESSAGE_TYPE(message);
  if (type == GST_MESSAGE_NEED_CONTEXT || type == GST_MESSAGE_HAVE_CONTEXT)
    share_cuda_context(message);
  if (type != GST_MESSAGE_ERROR && type != GST_MESSAGE_EOS) {
    gst_message_unref(message);
    return GST_BUS_DROP;
  }
  if (event != nullptr) static_cast<Event*>(event)->signal();
  return GST_BUS_PASS;
}

}  // namespace

void Event::signal() {
  const std::lock_guard lock(mutex_);
  is_set_ = true;
  changed_.notify_one();
}

void Event::wait_until(Clock::time_point latest) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, latest, [this] { return is_set_; });
  is_set_ = false;
}

Pipeline::Pipeline(const std::string& description, Event* event) {
  GError* raised = nullptr;
  GstElement* pipeline =
      gst_parse_launch_full(description.c_str(), nullptr, GST_PARSE_FLAG_FATAL_ERRORS, &raised);
  const Owned<GError> error(raised);
  if (pipeline != nullptr) pipeline_.reset(GST_ELEMENT(gst_object_ref_sink(pipeline)));
  if (error) fail("{}", error->message);
  bus_.reset(gst_element_get_bus(pipeline));
  gst_bus_set_sync_handler(bus_.get(), keep_endings, event, nullptr);
}

Pipeline::~Pipeline() { gst_element_set_state(pipeline_.get(), GST_STATE_NULL); }

GstElement* Pipeline::element(const char* name) const {
  GstElement* found = gst_bin_get_by_name(GST_BIN(pipeline_.get()), name);
  if (found == nullptr) {
    fail("the pipeline is incomplete; look for a quotation mark that is not closed");
  }
  gst_object_unref(found);  // the pipeline still holds it
  return found;
}

void Pipeline::watch_elements(std::function<void(GstElement*)> visit) {
  visit_ = std::move(visit);
  GstIterator* all = gst_bin_iterate_recurse(GST_BIN(whole()));
  gst_iterator_foreach(
      all,
      [](const GValue* item, void* self) {
        static_cast<Pipeline*>(self)->visit_(GST_ELEMENT(g_value_get_object(item)));
      },
      this);
  gst_iterator_free(all);
  const auto added =
      +[](GstBin*, GstBin*, GstElement* element, Pipeline* self) { self->visit_(element); };
  g_signal_connect(whole(), "deep-element-added", G_CALLBACK(added), this);
}

bool Pipeline::play() {
  const GstStateChangeReturn paused = gst_element_set_state(whole(), GST_STATE_PAUSED);
  if (paused == GST_STATE_CHANGE_FAILURE ||
      gst_element_set_state(whole(), GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE) {
    has_ended();
    fail("it does not start; GST_DEBUG=2 may show why");
  }
  return paused == GST_STATE_CHANGE_NO_PREROLL;
}

bool Pipeline::has_ended(std::chrono::milliseconds wait) {
  const Owned<GstMessage> message(
      gst_bus_timed_pop_filtered(bus_.get(), wait.count() * GST_MSECOND, kEndings));
  if (!message || GST_MESSAGE_TYPE(message.get()) == GST_MESSAGE_EOS) return message != nullptr;
  GError* raised = nullptr;
  char* debug = nullptr;
  gst_message_parse_error(message.get(), &raised, &debug);
  const Owned<GError> error(raised);
  const Owned<char> owned_debug(debug);
  if (g_error_matches(raised, GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN) != FALSE) {
    fail("it holds no video that GStreamer can decode here; gstreamer1.0-libav has most decoders");
  }
  // The cause is in the last line of the details, after the place in GStreamer's source.
  const std::string details = debug == nullptr ? "" : debug;
  const size_t last = details.rfind('\n');
  const std::string cause = last == details.npos ? "" : details.substr(last + 1);
  fail("{}{}", error->message, cause.empty() ? "" : fmt::format(" ({})", cause));
}

std::string without_passwords(std::string_view text) {
  static GRegex* const pattern =
      g_regex_new(R"((?<=://)[^\s/][^\s]*(?=@)|(?<=pw=|password=|passphrase=)[^\s&]+)",
                  static_cast<GRegexCompileFlags>(G_REGEX_RAW | G_REGEX_CASELESS), {}, nullptr);
  const Owned<char> clean(
      g_regex_replace_literal(pattern, std::string(text).c_str(), -1, 0, "***", {}, nullptr));
  return clean ? clean.get() : "";
}

bool has_element(const char* factory) {
  GstElementFactory* found = gst_element_factory_find(factory);
  if (found != nullptr) gst_object_unref(found);
  return found != nullptr;
}

bool is_jetson() { return has_element("nvvidconv"); }

const char* nvmm_converter() {
  if (is_jetson()) return "nvvidconv";
  return has_element("nvvideoconvert") ? "nvvideoconvert" : nullptr;  // DeepStream's
}

}  // namespace tare::gstreamer
