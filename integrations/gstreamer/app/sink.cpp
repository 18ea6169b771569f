#include "gstreamer/app/sink.h"

#include <gst/app/gstappsrc.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <filesystem>

#include "base/process.h"

namespace tare::gstreamer {
namespace {

using Codec = vision::SinkConfig::Codec;
using Kind = vision::SinkConfig::Kind;
using namespace std::chrono_literals;

constexpr int kMostEncoderThreads = 4;
constexpr auto kLongestFinish = 30s;

struct Encoder {
  Codec codec;
  const char* element;
  const char* pipeline;  // of bits a second, thousands of them, and threads
};

// The best first. None is let look ahead, which would hold tens of frames.
constexpr std::array<Encoder, 6> kEncoders = {{
    {Codec::kH264, "nvv4l2h264enc", "nvvidconv ! nvv4l2h264enc bitrate={0} ! h264parse"},
    {Codec::kH264, "x264enc",
     "x264enc bitrate={1} threads={2} speed-preset=ultrafast tune=zerolatency"},
    {Codec::kH264, "openh264enc", "openh264enc bitrate={0} ! h264parse"},
    {Codec::kH265, "nvv4l2h265enc", "nvvidconv ! nvv4l2h265enc bitrate={0} ! h265parse"},
    {Codec::kH265, "x265enc",
     "x265enc bitrate={1} speed-preset=ultrafast tune=zerolatency log-level=error ! h265parse"},
    {Codec::kMpeg4, "avenc_mpeg4", "avenc_mpeg4 name=tare-mpeg4 bitrate={0}"},
}};

std::string encoder_for(const vision::SinkConfig& config) {
  std::string tried;
  for (const Encoder& encoder : kEncoders) {
    const bool is_hardware = std::string_view(encoder.element).starts_with("nv");
    if (encoder.codec != config.codec || (is_hardware && config.software)) continue;
    if (has_element(encoder.element)) {
      return fmt::format(fmt::runtime(encoder.pipeline), config.bitrate, config.bitrate / 1000,
                         std::min(usable_cores(), kMostEncoderThreads));
    }
    tried += fmt::format(" {}", encoder.element);
  }
  fail(ErrorCode::kUnavailable,
       "no encoder for its codec is installed; tried{}. Debian has them in "
       "gstreamer1.0-plugins-ugly, gstreamer1.0-plugins-bad and gstreamer1.0-libav.",
       tried);
}

std::string description_of(const vision::SinkConfig& config) {
  const std::string source = "appsrc name=tare-source format=time ! ";
  if (config.kind == Kind::kDisplay) return source + "videoconvert ! autovideosink sync=false";
  const std::filesystem::path folder = std::filesystem::path(config.file).parent_path();
  if (access(config.file.c_str(), W_OK) != 0 && access(folder.c_str(), W_OK) != 0) {
    fail("cannot write {}: {}", config.file, std::strerror(errno));
  }
  return fmt::format("{}{} ! {} ! filesink name=tare-sink", source, encoder_for(config),
                     config.matroska ? "matroskamux" : "mp4mux");
}

GstClockTime segment_start(GstPad* pad) {
  GstEvent* event = gst_pad_get_sticky_event(pad, GST_EVENT_SEGMENT, 0);
  if (event == nullptr) return 0;
  GstSegment segment;
  gst_event_copy_segment(event, &segment);
  gst_event_unref(event);
  return segment.start;
}

// The avenc_mpeg4 of GStreamer 1.22.0 loses every time stamp. It keeps the frames' order and gives
// them out on the thread that brings them, so their times can go around it.
void carry_times_around(GstElement* encoder) {
  using Times = std::deque<GstClockTime>;
  auto* times = new Times;
  g_object_set_data_full(G_OBJECT(encoder), "tare-times", times,
                         [](void* held) { delete static_cast<Times*>(held); });
  const auto carry = [](GstPad* pad, GstPadProbeInfo* info, void* held) {
    Times& waiting = *static_cast<Times*>(held);
    GstBuffer* buffer = GST_PAD_PROBE_INFO_BUFFER(info);
    if (GST_PAD_IS_SINK(pad)) {
      waiting.push_back(buffer->pts);
    } else if (!waiting.empty()) {
      info->data = buffer = gst_buffer_make_writable(buffer);
      buffer->pts = buffer->dts = segment_start(pad) + waiting.front();
      waiting.pop_front();
    }
    return GST_PAD_PROBE_OK;
  };
  for (GList* pad = encoder->pads; pad != nullptr; pad = pad->next) {
    gst_pad_add_probe(GST_PAD(pad->data), GST_PAD_PROBE_TYPE_BUFFER, carry, times, nullptr);
  }
}

}  // namespace

bool has_display() {
  return g_getenv("DISPLAY") != nullptr || g_getenv("WAYLAND_DISPLAY") != nullptr ||
         access("/dev/fb0", W_OK) == 0;
}

VideoSink::VideoSink(const vision::SinkConfig& config)
    : config_(config),
      pipeline_(description_of(config), nullptr),
      source_(pipeline_.element("tare-source")) {
  if (config.kind != Kind::kFile) return;
  g_object_set(pipeline_.element("tare-sink"), "location", config.file.c_str(), nullptr);
  if (config.codec == Codec::kMpeg4) carry_times_around(pipeline_.element("tare-mpeg4"));
}

// With the frames on their way, x264 was measured to take 4 MiB and 19 bytes a pixel, and x265 14
// MiB and 54. A window's share is a guess.
int64_t VideoSink::memory_bytes(int width, int height) const {
  const int64_t pixels = int64_t{width} * height;
  if (config_.kind == Kind::kDisplay) return 32 * kMiB + 16 * pixels;
  return config_.codec == Codec::kH265 ? 16 * kMiB + 56 * pixels : 5 * kMiB + 20 * pixels;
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
    while (gst_app_src_get_current_level_bytes(GST_APP_SRC(source_)) > 0) pipeline_.has_ended(1ms);
    is_playing_ = true;
    gst_app_src_push_buffer(GST_APP_SRC(source_), gst_buffer_ref(frame));
  });
}

void VideoSink::finish() {
  if (!std::exchange(is_playing_, false)) return;
  gst_app_src_end_of_stream(GST_APP_SRC(source_));
  at_place(config_.name, [&] {
    if (!pipeline_.has_ended(kLongestFinish)) fail(ErrorCode::kSystem, "it does not finish");
  });
}

}  // namespace tare::gstreamer
