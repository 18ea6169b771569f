#include "gstreamer/app/sources/source.h"

#include <gst/app/gstappsink.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

namespace tare::gstreamer {
namespace {

constexpr int kAssumedRate = 30;

// A decoder that is plugged at run time is linked then too.
std::string description_of(const SourceConfig& config) {
  std::string source = config.pipeline + " !";
  if (!config.device.empty()) {
    source = fmt::format(
        "v4l2src name=tare-source ! capsfilter caps=\"video/x-raw{0};image/jpeg{0}\" "
        "! decodebin name=tare-decoder",
        config.camera_fields());
  } else if (config.pipeline.empty()) {
    source = "uridecodebin name=tare-decoder caps=\"video/x-raw(ANY)\" expose-all-streams=false";
  }
  return source +
         " videoconvert name=tare-converter ! appsink name=tare-sink sync=false max-buffers=1 "
         "enable-last-sample=false caps=\"" TARE_CUDA_CAPS "; " TARE_VIDEO_CAPS "\"";
}

std::string uri_of(const SourceConfig& config) {
  if (config.file.empty()) return config.uri;
  if (access(config.file.c_str(), R_OK) != 0) {
    fail("cannot read {}: {}", config.file, std::strerror(errno));
  }
  if (!std::filesystem::is_regular_file(config.file)) fail("{} is not a file", config.file);
  return Owned<char>(gst_filename_to_uri(config.file.c_str(), nullptr)).get();
}

// The file that an element's property names, if it has that property.
std::string file_in(GstElement* element, const char* property) {
  const GParamSpec* spec = g_object_class_find_property(G_OBJECT_GET_CLASS(element), property);
  if (spec == nullptr || spec->value_type != G_TYPE_STRING) return "";
  char* text = nullptr;
  g_object_get(element, property, &text, nullptr);
  const Owned<char> value(text);
  if (!value) return "";
  const Owned<char> path(g_filename_from_uri(value.get(), nullptr, nullptr));
  return path ? path.get() : value.get();
}

GstClockTime duration_of(const GstBuffer& buffer, const GstVideoInfo& info) {
  if (GST_CLOCK_TIME_IS_VALID(buffer.duration) && buffer.duration > 0) return buffer.duration;
  return info.fps_n > 0 ? GST_SECOND * info.fps_d / info.fps_n : GST_SECOND / kAssumedRate;
}

}  // namespace

Source::Source(SourceConfig config, bool loops, int threads, Event& event, vision::Warn warn)
    : config_(std::move(config)),
      loops_(loops && !config_.file.empty()),
      threads_(threads),
      event_(event),
      warn_(std::move(warn)),
      files_{config_.file},
      gate_(config_, event) {
  if (const Status opened = attempt([&] { open(); }); !opened) close(opened.error().message);
}

void Source::open() {
  stop_pipeline();
  reopen_at_.reset();
  last_heard_ = opened_ = Clock::now();
  if (first_opened_ && is_live_) {
    const auto since = std::chrono::nanoseconds(opened_ - *first_opened_).count();
    time_offset_ = std::max<GstClockTime>(since, next_time_);
    was_cut_ = true;
  }
  gate_.reset();
  pipeline_.emplace(description_of(config_), &event_);
  converter_ = pipeline_->element("tare-converter");
  sink_ = pipeline_->element("tare-sink");
  if (config_.pipeline.empty()) {
    GstElement* decoder = pipeline_->element("tare-decoder");
    const auto added = +[](GstElement*, GstPad* pad, Source* self) { self->link(pad); };
    g_signal_connect(decoder, "pad-added", G_CALLBACK(added), this);
    if (config_.device.empty()) {
      g_object_set(decoder, "uri", uri_of(config_).c_str(), nullptr);
    } else {
      g_object_set(pipeline_->element("tare-source"), "device", config_.device.c_str(), nullptr);
    }
  }
  pipeline_->watch_elements(
      [this, opener = g_thread_self(), is_first = files_.size() == 1](GstElement* element) {
        configure(element);
        if (config_.pipeline.empty() || !is_first || g_thread_self() != opener) return;
        for (const char* key : {"location", "uri"}) files_.push_back(file_in(element, key));
      });
  gate_.watch_exit(GST_PAD(converter_->sinkpads->data));

  GstAppSinkCallbacks callbacks = {};
  callbacks.new_sample = [](GstAppSink* /*sink*/, void* event) {
    static_cast<Event*>(event)->signal();
    return GST_FLOW_OK;
  };
  gst_app_sink_set_callbacks(GST_APP_SINK(sink_), &callbacks, &event_, nullptr);
  is_live_ = is_live_ || config_.uri.starts_with("rtsp");  // even if it cannot be reached
  is_live_ = pipeline_->play();
  // A camera cannot wait, so only its newest frame is kept.
  if (is_live_) g_object_set(sink_, "drop", TRUE, nullptr);
}

// Each of a decoder's threads holds a frame, and by default it has one for each core.
void Source::configure(GstElement* element) {
  const std::string_view type = G_OBJECT_TYPE_NAME(element);
  if (type == "GstRTSPSrc" && config_.pipeline.empty()) {
    g_object_set(element, "latency", static_cast<guint>(config_.latency_ms), nullptr);
    if (config_.tcp_only) gst_util_set_object_arg(G_OBJECT(element), "protocols", "tcp");
  } else if (GST_IS_VIDEO_DECODER(element)) {
    // Its frames are copied in any case, and this way into a pool.
    gst_util_set_object_arg(G_OBJECT(element), "direct-rendering", "false");
    for (const char* key : {"max-threads", "threads", "n-threads"}) {
      gst_util_set_object_arg(G_OBJECT(element), key, std::to_string(threads_).c_str());
    }
  }
  gate_.watch(element);
}

// NVIDIA's decoders give frames in memory that only their converter reads. That converter refuses
// the frames of other decoders.
void Source::link(GstPad* decoded) {
  GstPad* next = GST_PAD(converter_->sinkpads->data);
  if (gst_pad_is_linked(next) != FALSE) return;
  const Owned<GstCaps> caps(gst_pad_has_current_caps(decoded) != FALSE
                                ? gst_pad_get_current_caps(decoded)
                                : gst_pad_query_caps(decoded, nullptr));
  const Owned<GstCaps> nvmm(gst_caps_from_string("video/x-raw(memory:NVMM)"));
  if (nvmm_converter() != nullptr && gst_caps_is_subset(caps.get(), nvmm.get()) != FALSE) {
    GstElement* download = gst_element_factory_make(nvmm_converter(), nullptr);
    gst_bin_add(GST_BIN(GST_ELEMENT_PARENT(converter_)), download);
    gst_element_link(download, converter_);
    gst_element_sync_state_with_parent(download);
    next = GST_PAD(download->sinkpads->data);
  }
  gst_pad_link(decoded, next);
}

bool Source::poll_header() {
  if (pipeline_ && !gate_.has_header()) {
    const Status status = attempt([&] {
      if (pipeline_->has_ended()) close("");
    });
    if (!status) close(status.error().message);
  }
  if (gate_.has_header()) pause();
  return !pipeline_ || gate_.has_header();
}

void Source::pause() {
  if (!pipeline_ || !is_live_) return;
  stop_pipeline();
  reopen_at_ = Clock::now();
}

void Source::start(int64_t share, SpareMemory& spare) {
  last_heard_ = Clock::now();
  gate_.admit(threads_, share, spare);
}

bool Source::reconnects() const {
  return config_.reconnect_seconds > 0 && config_.uri.starts_with("rtsp") &&
         gate_.refusal().empty() &&
         (config_.reconnect_attempts < 0 || failed_attempts_ < config_.reconnect_attempts);
}

void Source::stop_pipeline() {
  gate_.close();
  pipeline_.reset();
}

void Source::close(const std::string& error) {
  stop_pipeline();
  if (reconnects()) {
    ++failed_attempts_;
    reopen_at_ = Clock::now() + std::chrono::seconds(config_.reconnect_seconds);
    warn_(fmt::format("source {}: {}; it will be tried again in {} s", config_.id,
                      error.empty() ? "the stream has ended" : error, config_.reconnect_seconds));
    return;
  }
  gate_.give_back();
  error_ = without_passwords(error.empty() && decoded_ == 0 ? "it ended without a frame" : error);
  if (!error_.empty()) warn_(fmt::format("source {} has failed: {}", config_.id, error_));
}

void Source::accept(Owned<GstSample> sample) {
  SourceFrame frame = {.source = config_.id, .number = frames_};
  if (gst_video_info_from_caps(&frame.info, gst_sample_get_caps(sample.get())) == FALSE) {
    fail("it gave a frame with no size or format");
  }
  const GstBuffer& buffer = *gst_sample_get_buffer(sample.get());
  const GstSegment* segment = gst_sample_get_segment(sample.get());
  const GstClockTime own = segment->format == GST_FORMAT_TIME
                               ? gst_segment_to_running_time(segment, GST_FORMAT_TIME, buffer.pts)
                               : GST_CLOCK_TIME_NONE;
  last_time_ = GST_CLOCK_TIME_IS_VALID(own) ? std::max(time_offset_ + own, last_time_) : next_time_;
  next_time_ = last_time_ + duration_of(buffer, frame.info);
  last_heard_ = Clock::now();
  failed_attempts_ = 0;
  if (decoded_ == 0) {
    first_opened_ = opened_;
    first_time_ = last_time_;
  }
  if (decoded_++ % config_.keep_one_in != 0) return;
  frame.time = last_time_;
  frame.elapsed = last_time_ - first_time_;
  frame.duration = (next_time_ - last_time_) * config_.keep_one_in;
  frame.follows_cut = std::exchange(was_cut_, false);
  frame.sample = std::move(sample);
  waiting_ = std::move(frame);
}

void Source::pull() {
  while (GstSample* sample = gst_app_sink_try_pull_sample(GST_APP_SINK(sink_), 0)) {
    accept(Owned<GstSample>(sample));
    if (waiting_) return;
  }
  if (const std::string refusal = gate_.refusal(); !refusal.empty()) return close(refusal);
  if (!pipeline_->has_ended()) {
    // Connecting and waiting for a key frame take longer than the shortest of intervals.
    const auto patience = std::chrono::seconds(std::max(config_.reconnect_seconds, 10));
    if (reconnects() && Clock::now() - last_heard_ > patience) fail("it has gone silent");
    return;
  }
  if (!loops_ || decoded_ == decoded_before_loop_) return close("");
  decoded_before_loop_ = decoded_;
  time_offset_ = next_time_ - first_time_;
  was_cut_ = true;
  if (gst_element_seek_simple(pipeline_->whole(), GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, 0) == 0) {
    open();
  }
}

void Source::poll() {
  if (waiting_) return;
  const Status status = attempt([&] {
    if (reopen_at_ && Clock::now() >= *reopen_at_) open();
    if (pipeline_) pull();
  });
  if (!status) close(status.error().message);
}

SourceFrame Source::take() {
  ++frames_;
  return *std::exchange(waiting_, std::nullopt);
}

}  // namespace tare::gstreamer
