#include "gstreamer/app/source.h"

#include <gst/app/gstappsink.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"

namespace tare::gstreamer {
namespace {

// Each of a decoder's threads holds a frame, and by default it has one for each core.
constexpr int kMostDecoderThreads = 4;

std::string description_of(const vision::SourceConfig& config) {
  std::string source = config.pipeline;
  if (!config.device.empty()) {
    source = fmt::format(
        "v4l2src name=tare-source ! capsfilter caps=\"video/x-raw{0};image/jpeg{0}\" ! decodebin",
        config.camera_fields());
  } else if (source.empty()) {
    source = "uridecodebin name=tare-source caps=\"video/x-raw(ANY)\" expose-all-streams=false";
  }
  // A Jetson's decoders give frames in memory that only this element reads.
  if (config.pipeline.empty() && has_element("nvvidconv")) source += " ! nvvidconv";
  return source +
         " ! videoconvert ! appsink name=tare-sink sync=false max-buffers=2 "
         "enable-last-sample=false caps=\"" TARE_VIDEO_CAPS "\"";
}

std::string uri_of(const vision::SourceConfig& config) {
  if (config.file.empty()) return config.uri;
  // DeepStream takes what follows "file://" as it is, but a true URI has escapes such as %20.
  const Owned<char> unescaped(g_uri_unescape_string(config.file.c_str(), nullptr));
  const bool is_escaped = unescaped && access(config.file.c_str(), F_OK) != 0;
  const File file(is_escaped ? unescaped.get() : config.file);
  return Owned<char>(gst_filename_to_uri(file.path().c_str(), nullptr)).get();
}

void configure(GstBin* /*pipeline*/, GstBin* /*parent*/, GstElement* element, void* data) {
  const auto& config = *static_cast<const vision::SourceConfig*>(data);
  const std::string_view type = G_OBJECT_TYPE_NAME(element);
  if (type.starts_with("avdec_") &&
      g_object_class_find_property(G_OBJECT_GET_CLASS(element), "max-threads") != nullptr) {
    g_object_set(element, "max-threads", std::min(usable_cores(), kMostDecoderThreads), nullptr);
  } else if (type == "GstRTSPSrc") {
    g_object_set(element, "latency", static_cast<guint>(config.latency_ms), nullptr);
    if (config.tcp_only) gst_util_set_object_arg(G_OBJECT(element), "protocols", "tcp");
  }
}

}  // namespace

Source::Source(vision::SourceConfig config, bool loops, Doorbell& doorbell, vision::Warn warn)
    : config_(std::move(config)),
      loops_(loops && !config_.file.empty()),
      doorbell_(doorbell),
      warn_(std::move(warn)) {
  if (const Status opened = guarded([&] { open(); }); !opened) close(opened.error().message);
}

void Source::open() {
  retry_at_.reset();
  last_heard_ = Clock::now();
  pipeline_.emplace(description_of(config_), &doorbell_);
  if (!config_.device.empty()) {
    g_object_set(pipeline_->element("tare-source"), "device", config_.device.c_str(), nullptr);
  } else if (config_.pipeline.empty()) {
    g_object_set(pipeline_->element("tare-source"), "uri", uri_of(config_).c_str(), nullptr);
  }
  g_signal_connect(pipeline_->whole(), "deep-element-added", G_CALLBACK(configure), &config_);

  sink_ = pipeline_->element("tare-sink");
  GstAppSinkCallbacks callbacks = {};
  callbacks.new_sample = [](GstAppSink* /*sink*/, void* doorbell) {
    static_cast<Doorbell*>(doorbell)->ring();
    return GST_FLOW_OK;
  };
  gst_app_sink_set_callbacks(GST_APP_SINK(sink_), &callbacks, &doorbell_, nullptr);
  is_live_ = pipeline_->play();
  // A camera cannot wait, so only its newest frame is kept.
  if (is_live_) g_object_set(sink_, "drop", TRUE, "max-buffers", 1U, nullptr);
}

bool Source::reconnects() const {
  return config_.reconnect_seconds > 0 && config_.uri.starts_with("rtsp");
}

void Source::close(const std::string& error) {
  pipeline_.reset();
  if (reconnects()) {
    retry_at_ = Clock::now() + std::chrono::seconds(config_.reconnect_seconds);
    warn_(fmt::format("source {}: {}; it will be tried again in {} s", config_.id,
                      error.empty() ? "the stream has ended" : error, config_.reconnect_seconds));
    return;
  }
  error_ = error.empty() && decoded_ == 0 ? "it ended without a frame" : error;
  if (!error_.empty()) warn_(fmt::format("source {} has failed: {}", config_.id, error_));
}

void Source::pull() {
  while (GstSample* sample = gst_app_sink_try_pull_sample(GST_APP_SINK(sink_), 0)) {
    waiting_.reset(sample);
    last_heard_ = Clock::now();
    if (decoded_++ % config_.keep_one_in == 0) return;
    waiting_.reset();
  }
  if (!pipeline_->has_ended()) {
    // Connecting and waiting for a key frame take longer than the shortest of intervals.
    const auto patience = std::chrono::seconds(std::max(config_.reconnect_seconds, 10));
    if (reconnects() && Clock::now() - last_heard_ > patience) fail("it has gone silent");
    return;
  }
  if (!loops_ || decoded_ == decoded_before_loop_) return close("");
  decoded_before_loop_ = decoded_;
  if (gst_element_seek_simple(pipeline_->whole(), GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, 0) == 0) {
    open();
  }
}

void Source::poll() {
  if (waiting_) return;
  const Status status = guarded([&] {
    if (retry_at_ && Clock::now() >= *retry_at_) open();
    if (pipeline_) pull();
  });
  if (!status) close(status.error().message);
}

Owned<GstSample> Source::take() {
  ++frames_;
  return std::move(waiting_);
}

}  // namespace tare::gstreamer
