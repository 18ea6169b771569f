#include "gstreamer/app/screen.h"

#include "vision/draw/paint.h"

namespace tare::gstreamer {
namespace {

constexpr int kUsualRate = 30;

int even(int pixels) { return pixels / 2 * 2; }

// A view of part of an I420 frame.
GstVideoFrame part_of(GstVideoFrame frame, const Rect& area) {
  const Frame whole = frame_of(frame);
  for (int c = 0; c < 3; ++c) {
    frame.data[c] = whole.components[c].row(area.top) + whole.components[c].column(area.left);
  }
  frame.info.width = area.width;
  frame.info.height = area.height;
  return frame;
}

}  // namespace

GstClockTime duration_of(const GstVideoFrame& frame) {
  const GstClockTime own = GST_BUFFER_DURATION(frame.buffer);
  if (GST_CLOCK_TIME_IS_VALID(own) && own > 0) return own;
  const GstVideoInfo& info = frame.info;
  return info.fps_n > 0 ? GST_SECOND * info.fps_d / info.fps_n : GST_SECOND / kUsualRate;
}

Screen::Screen(const vision::AppConfig& config, int source)
    : config_(config), source_(source), tiles_(config.tiled ? config.sources.size() : 1) {}

int64_t Screen::memory_bytes() const {
  int64_t bytes = int64_t{config_.width} * config_.height * 3 / 2;
  for (const VideoSink& sink : sinks_) bytes += sink.memory_bytes(config_.width, config_.height);
  return bytes;
}

// With the first source's colours, its frames need only scaling.
void Screen::start(const GstVideoInfo& first, int keep_one_in) {
  gst_video_info_set_format(&info_, GST_VIDEO_FORMAT_I420, even(config_.width),
                            even(config_.height));
  if (GST_VIDEO_INFO_IS_YUV(&first)) {
    info_.colorimetry = first.colorimetry;
    info_.chroma_site = first.chroma_site;
  }
  info_.fps_n = first.fps_n > 0 ? first.fps_n : kUsualRate;
  info_.fps_d = first.fps_n > 0 ? first.fps_d : 1;
  gst_util_fraction_multiply(info_.fps_n, info_.fps_d, 1, keep_one_in, &info_.fps_n, &info_.fps_d);
  caps_.reset(gst_video_info_to_caps(&info_));
  canvas_.reset(gst_buffer_new_allocate(nullptr, info_.size, nullptr));
  const MappedFrame canvas(info_, canvas_.get(), GST_MAP_WRITE);
  fill(frame_of(canvas.video()), {0, 0, info_.width, info_.height}, {0, 0, 0});
}

Rect Screen::area_of(int tile) const {
  const int width = even(info_.width / config_.columns);
  const int height = even(info_.height / config_.rows);
  return {tile % config_.columns * width, tile / config_.columns * height, width, height};
}

void Screen::paint(int source, const GstVideoFrame& frame, const vision::Regions& regions) {
  if (!config_.tiled && source != source_) return;
  const int keep_one_in = config_.sources[source].keep_one_in;
  if (!canvas_) start(frame.info, keep_one_in);
  if (duration_ == 0) duration_ = duration_of(frame) * keep_one_in;

  const int number = config_.tiled ? source : 0;
  const MappedFrame canvas(info_, canvas_.get(), GST_MAP_READWRITE);
  GstVideoFrame part = part_of(canvas.video(), area_of(number));
  Tile& tile = tiles_[number];
  if (!tile.converter || gst_video_info_is_equal(&tile.from, &frame.info) == FALSE) {
    tile.from = frame.info;
    // The converter changes neither of these, and refuses to be asked.
    part.info.fps_n = tile.from.fps_n;
    part.info.fps_d = tile.from.fps_d;
    part.info.interlace_mode = tile.from.interlace_mode;
    tile.converter.reset(gst_video_converter_new(
        &tile.from, &part.info,
        gst_structure_new("options", GST_VIDEO_CONVERTER_OPT_RESAMPLER_METHOD,
                          GST_TYPE_VIDEO_RESAMPLER_METHOD, GST_VIDEO_RESAMPLER_METHOD_LINEAR,
                          nullptr)));
    if (!tile.converter) fail("the frames of source {} cannot be scaled", source);
  }
  gst_video_converter_frame(tile.converter.get(), &frame, &part);
  if (config_.style) draw(frame_of(part), regions, *config_.style);
}

void Screen::show(std::optional<GstClockTime> now) {
  if (duration_ == 0) return;
  const Owned<GstBuffer> picture(gst_buffer_copy_deep(canvas_.get()));
  const GstClockTime time = std::max(time_, now.value_or(0));
  GST_BUFFER_PTS(picture.get()) = time;
  GST_BUFFER_DURATION(picture.get()) = duration_;
  time_ = time + (now ? GST_MSECOND : duration_);
  duration_ = 0;
  for (VideoSink& sink : sinks_) sink.push(picture.get(), caps_.get());
}

}  // namespace tare::gstreamer
