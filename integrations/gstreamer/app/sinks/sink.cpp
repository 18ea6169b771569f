#include "gstreamer/app/sinks/sink.h"

#include <gst/app/gstappsink.h>
#include <gst/app/gstappsrc.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

namespace tare::gstreamer {
namespace {

using SinkKind = SinkConfig::Kind;

constexpr int kMostEncoderThreads = 4;
constexpr std::chrono::seconds kLongestFinish(30);

// An MP4 is written a second at a time, each with its own index. So it plays wherever it is cut
// off, and the muxer's memory does not grow with it.
constexpr const char* kMp4 = "mp4mux fragment-duration=1000 streamable=true";
constexpr const char* kMatroska = "matroskamux min-index-interval=10000000000";

std::string description_of(const SinkConfig& config, const Encoder* encoder) {
  const std::string source = "appsrc name=tare-source format=time ! ";
  if (config.kind == SinkKind::kDisplay) return source + "videoconvert ! autovideosink sync=false";
  if (config.kind == SinkKind::kRtsp) {
    return fmt::format(
        "{}{} ! appsink name=tare-sink sync=false enable-last-sample=false caps=\"video/mpeg; "
        "video/x-h264,stream-format=byte-stream; video/x-h265,stream-format=byte-stream\"",
        source, encoder->description());
  }
  const std::filesystem::path folder = std::filesystem::path(config.file).parent_path();
  if (access(config.file.c_str(), W_OK) != 0 &&
      (errno != ENOENT || access(folder.c_str(), W_OK) != 0)) {
    fail("cannot write {}: {}", config.file, std::strerror(errno));
  }
  return fmt::format("{}{} ! {} ! filesink name=tare-sink buffer-mode=unbuffered", source,
                     encoder->description(), config.matroska ? kMatroska : kMp4);
}

// mp4mux leaves the length of a file of fragments at 0 in the movie's header, where players and
// file managers look for it.
void write_length(const std::string& path, GstClockTime length) {
  constexpr size_t kRateAt = 16;  // from the name of a box of version 0; the length follows
  if (!std::filesystem::is_regular_file(path)) return;
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  std::string head(256, '\0');
  file.read(head.data(), std::ssize(head));
  const size_t box = head.find(std::string_view("mvhd\0", 5));
  if (!file || box > head.size() - kRateAt - 8) return;
  const guint64 ticks =
      gst_util_uint64_scale_round(length, GST_READ_UINT32_BE(&head[box + kRateAt]), GST_SECOND);
  if (ticks >= UINT32_MAX) return;
  const guint32 field = GUINT32_TO_BE(ticks);
  file.seekp(static_cast<std::streamoff>(box + kRateAt + 4));
  file.write(reinterpret_cast<const char*>(&field), sizeof(field));
}

}  // namespace

bool has_display() {
  return g_getenv("DISPLAY") != nullptr || g_getenv("WAYLAND_DISPLAY") != nullptr ||
         access("/dev/fb0", W_OK) == 0;
}

// A window's share is a guess. A muxer holds a fragment, whose rate may be twice the mean.
int64_t sink_bytes(const SinkConfig& config, const Encoder* encoder, Size picture) {
  if (encoder == nullptr) return 32 * kMiB + int64_t{16} * picture.width * picture.height;
  return encoder->memory_bytes(picture) +
         (config.kind == SinkKind::kRtsp ? RtspServer::memory_bytes(config) : config.bitrate / 4);
}

VideoSink::VideoSink(const SinkConfig& config, int cores)
    : config_(config),
      encoder_(config.kind == SinkKind::kDisplay ? nullptr : &Encoder::choose(config)),
      pipeline_(description_of(config, encoder_), nullptr),
      source_(pipeline_.element("tare-source")) {
  if (encoder_ == nullptr) return;
  encoder_->configure(pipeline_, config, std::min(cores, kMostEncoderThreads));
  GstElement* sink = pipeline_.element("tare-sink");
  if (config.kind == SinkKind::kFile) {
    g_object_set(sink, "location", config.file.c_str(), nullptr);
    return;
  }
  server_ = RtspServer::make(config);
  GstAppSinkCallbacks callbacks = {};
  callbacks.new_sample = [](GstAppSink* from, void* server) {
    const Owned<GstSample> sample(gst_app_sink_pull_sample(from));
    if (sample && static_cast<RtspServer*>(server)->push(sample.get())) {
      gst_element_send_event(GST_ELEMENT(from), gst_video_event_new_upstream_force_key_unit(
                                                    GST_CLOCK_TIME_NONE, TRUE, 0));
    }
    return GST_FLOW_OK;
  };
  gst_app_sink_set_callbacks(GST_APP_SINK(sink), &callbacks, server_.get(), nullptr);
}

void VideoSink::start() {
  if (server_) at_place(config_.name, [&] { server_->listen(); });
}

void VideoSink::push(GstBuffer* frame, GstCaps* caps) {
  at_place(config_.name, [&] {
    if (!is_playing_) {
      gst_app_src_set_caps(GST_APP_SRC(source_), caps);
      pipeline_.play();
    }
    // appsrc can do this waiting itself, but would then wait for ever on a sink that has failed.
    is_playing_ = false;
    pipeline_.has_ended();
    while (gst_app_src_get_current_level_bytes(GST_APP_SRC(source_)) > 0) {
      pipeline_.has_ended(std::chrono::milliseconds(1));
    }
    is_playing_ = true;
    end_ = frame->pts + frame->duration;
    gst_app_src_push_buffer(GST_APP_SRC(source_), gst_buffer_ref(frame));
  });
}

void VideoSink::finish() {
  if (!std::exchange(is_playing_, false) || server_) return;
  gst_app_src_end_of_stream(GST_APP_SRC(source_));
  at_place(config_.name, [&] {
    if (!pipeline_.has_ended(kLongestFinish)) fail(ErrorCode::kSystem, "it does not finish");
    if (config_.kind == SinkKind::kFile && !config_.matroska) write_length(config_.file, end_);
  });
}

}  // namespace tare::gstreamer
