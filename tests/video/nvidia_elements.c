// Stand-ins for NVIDIA's GStreamer elements: an encoder with no hardware behind it, a decoder of
// PNG whose red frames are said to be in NVMM, and the converter, called CONVERTER, that reads
// those.
#include <gst/video/video.h>

static void add_pads(void* type, const char* category, const char* sink, const char* source) {
  gst_element_class_set_static_metadata(type, "stand-in", category, "For tests", "tare");
  gst_element_class_add_pad_template(
      type, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, gst_caps_from_string(sink)));
  gst_element_class_add_pad_template(
      type, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, gst_caps_from_string(source)));
}

typedef GstVideoEncoder Encoder;
typedef GstVideoEncoderClass EncoderClass;
G_DEFINE_TYPE(Encoder, encoder, GST_TYPE_VIDEO_ENCODER)

static gboolean fail_to_open(GstVideoEncoder* self) { return FALSE; }
static void encoder_init(Encoder* self) {}
static void encoder_class_init(EncoderClass* type) {
  add_pads(type, "Codec/Encoder/Video", "video/x-raw", "video/x-h264");
  type->open = fail_to_open;
}

typedef GstVideoDecoder Decoder;
typedef GstVideoDecoderClass DecoderClass;
G_DEFINE_TYPE(Decoder, decoder, GST_TYPE_VIDEO_DECODER)

static gboolean set_format(GstVideoDecoder* self, GstVideoCodecState* in) {
  GstVideoCodecState* out = gst_video_decoder_set_output_state(self, GST_VIDEO_FORMAT_RGBA,
                                                               in->info.width, in->info.height, in);
  out->caps = gst_video_info_to_caps(&out->info);
  gst_caps_set_features(out->caps, 0, gst_caps_features_from_string("memory:NVMM"));
  gst_video_codec_state_unref(out);
  return TRUE;
}

static GstFlowReturn decode(GstVideoDecoder* self, GstVideoCodecFrame* frame) {
  const GstFlowReturn flow = gst_video_decoder_allocate_output_frame(self, frame);
  if (flow != GST_FLOW_OK) return flow;
  GstMapInfo map;
  gst_buffer_map(frame->output_buffer, &map, GST_MAP_WRITE);
  for (gsize i = 0; i < map.size; ++i) map.data[i] = i % 4 == 0 ? 255 : 0;
  gst_buffer_unmap(frame->output_buffer, &map);
  return gst_video_decoder_finish_frame(self, frame);
}

static void decoder_init(Decoder* self) {}
static void decoder_class_init(DecoderClass* type) {
  add_pads(type, "Codec/Decoder/Video", "image/png", "video/x-raw(memory:NVMM)");
  type->set_format = set_format;
  type->handle_frame = decode;
}

typedef GstBaseTransform Converter;
typedef GstBaseTransformClass ConverterClass;
G_DEFINE_TYPE(Converter, converter, GST_TYPE_BASE_TRANSFORM)

static GstCaps* other_side(GstBaseTransform* self, GstPadDirection from, GstCaps* caps,
                           GstCaps* filter) {
  GstCaps* other = gst_caps_copy(caps);
  for (guint i = 0; i < gst_caps_get_size(other); ++i) {
    gst_caps_set_features(
        other, i, from == GST_PAD_SINK ? NULL : gst_caps_features_from_string("memory:NVMM"));
  }
  return filter == NULL ? other : gst_caps_intersect(other, filter);
}

static void converter_init(Converter* self) {}
static void converter_class_init(ConverterClass* type) {
  add_pads(type, "Filter/Converter/Video", "video/x-raw(memory:NVMM)", "video/x-raw");
  type->transform_caps = other_side;
}

static gboolean register_all(GstPlugin* plugin) {
  return gst_element_register(plugin, "nvv4l2h264enc", GST_RANK_NONE, encoder_get_type()) &&
         gst_element_register(plugin, "nvv4l2decoder", GST_RANK_PRIMARY + 1, decoder_get_type()) &&
         gst_element_register(plugin, CONVERTER, GST_RANK_NONE, converter_get_type());
}

#define PACKAGE "standins"
GST_PLUGIN_DEFINE(1, 14, standins, "Stand-ins", register_all, "1", GST_LICENSE_UNKNOWN, PACKAGE,
                  "tare")
