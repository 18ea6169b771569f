#include "gstreamer/app/sinks/encoder.h"

#include <algorithm>
#include <deque>

namespace tare::gstreamer {
namespace {

using Codec = SinkConfig::Codec;

constexpr const char* kJetsonSettings =
    "bitrate={0} iframeinterval={3} idrinterval={3} insert-sps-pps=true";

// The best first. None is let look ahead, which would hold tens of frames.
constexpr std::array<Encoder, 6> kEncoders = {{
    {Codec::kH264, "nvv4l2h264enc", "h264parse", kJetsonSettings, 5 * kMiB, 20},
    {Codec::kH264, "x264enc", nullptr,
     "bitrate={1} threads={2} key-int-max={3} speed-preset=ultrafast tune=zerolatency", 4 * kMiB,
     11},
    {Codec::kH264, "openh264enc", "h264parse", "bitrate={0} gop-size={3}", 5 * kMiB, 15},
    {Codec::kH265, "nvv4l2h265enc", "h265parse", kJetsonSettings, 5 * kMiB, 20},
    {Codec::kH265, "x265enc", "h265parse",
     "bitrate={1} key-int-max={3} speed-preset=ultrafast tune=zerolatency log-level=error "
     "option-string=pools={2}",
     15 * kMiB, 50},
    {Codec::kMpeg4, "avenc_mpeg4", nullptr, "bitrate={0} gop-size={3}", 2 * kMiB, 7},
}};

bool is_hardware(const Encoder& encoder) {
  return g_str_has_prefix(encoder.element, "nv") != FALSE;
}

// An Orin Nano has NVIDIA's encoders installed, with no hardware behind them.
bool opens(const char* factory) {
  GstElement* made = gst_element_factory_make(factory, nullptr);
  if (made == nullptr) return false;
  const Owned<GstElement> element(GST_ELEMENT(gst_object_ref_sink(made)));
  const bool is_ready = gst_element_set_state(made, GST_STATE_READY) != GST_STATE_CHANGE_FAILURE;
  gst_element_set_state(made, GST_STATE_NULL);
  return is_ready;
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

const Encoder& Encoder::choose(const SinkConfig& config) {
  std::string tried;
  for (const Encoder& encoder : kEncoders) {
    if (encoder.codec != config.codec) continue;
    if (is_hardware(encoder) && (config.software || !is_jetson())) continue;
    if (opens(encoder.element)) return encoder;
    tried += fmt::format(" {}", encoder.element);
  }
  fail(ErrorCode::kUnavailable,
       "no encoder for its codec works here; tried{}. Debian has them in "
       "gstreamer1.0-plugins-ugly, gstreamer1.0-plugins-bad and gstreamer1.0-libav.",
       tried);
}

const Encoder& Encoder::usual(const SinkConfig& config) {
  return *std::find_if(kEncoders.begin(), kEncoders.end(), [&](const Encoder& encoder) {
    return encoder.codec == config.codec && !is_hardware(encoder);
  });
}

std::string Encoder::description() const {
  return fmt::format("{}{} name=tare-encoder{}{}", is_hardware(*this) ? "nvvidconv ! " : "",
                     element, parser != nullptr ? " ! " : "", parser != nullptr ? parser : "");
}

// An older version of an element may lack a property, which is then passed over.
void Encoder::configure(Pipeline& pipeline, const SinkConfig& config, int threads) const {
  GstElement* encoder = pipeline.element("tare-encoder");
  const std::string all = fmt::format(fmt::runtime(settings), config.bitrate, config.bitrate / 1000,
                                      threads, std::max(config.key_interval, 1));
  const Owned<char*> words(g_strsplit(all.c_str(), " ", -1));
  for (char** word = words.get(); *word != nullptr; ++word) {
    const Owned<char*> pair(g_strsplit(*word, "=", 2));
    gst_util_set_object_arg(G_OBJECT(encoder), pair.get()[0], pair.get()[1]);
  }
  if (codec == Codec::kMpeg4) carry_times_around(encoder);
}

int64_t Encoder::memory_bytes(Size picture) const {
  return fixed_bytes + int64_t{bytes_per_pixel} * picture.width * picture.height;
}

}  // namespace tare::gstreamer
