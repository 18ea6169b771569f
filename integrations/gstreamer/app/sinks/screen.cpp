#include "gstreamer/app/sinks/screen.h"

#include <cstring>

namespace tare::gstreamer {
namespace {

constexpr int kUsualRate = 30;
// The canvas, and its copies: one that is being made, one in the sinks' queues, and one in their
// hands.
constexpr int kPictures = 4;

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

void blacken(const Frame& i420) {
  for (int c = 0; c < 3; ++c) {
    const Frame::Component& plane = i420.components[c];
    const int black = c > 0 ? 128 : i420.yuv->full_range ? 0 : 16;
    for (int y = 0; y < i420.height; y += 1 << plane.shift_y) {
      std::memset(plane.row(y), black, plane.column(i420.width));
    }
  }
}

// Where the muxer's frame has the source's, when it is stretched over a tile.
Rect area_in_tile(const AppConfig& config, Size frame, const Rect& tile) {
  const Size muxer = config.muxer_size(frame);
  const Rect place = config.place_in_muxer(frame);
  const int width = std::max(even(place.width * tile.width / muxer.width), 2);
  const int height = std::max(even(place.height * tile.height / muxer.height), 2);
  return {even((tile.width - width) / 2), even((tile.height - height) / 2), width, height};
}

}  // namespace

Screen::Screen(const AppConfig& config, int source)
    : config_(config), source_(source), tiles_(config.tiled ? config.sources.size() : 1) {}

int64_t Screen::memory_bytes(const AppConfig& config) {
  constexpr int64_t kScalerBytes = 256 * kKiB;
  return int64_t{config.picture.width} * config.picture.height * 3 / 2 * kPictures +
         kScalerBytes * (config.tiled ? std::ssize(config.sources) : 1);
}

// With the first source's colours, its frames need only scaling.
void Screen::start(const SourceFrame& first) {
  gst_video_info_set_format(&info_, GST_VIDEO_FORMAT_I420, even(config_.picture.width),
                            even(config_.picture.height));
  if (GST_VIDEO_INFO_IS_YUV(&first.info)) {
    info_.colorimetry = first.info.colorimetry;
    info_.chroma_site = first.info.chroma_site;
  }
  info_.fps_n = first.info.fps_n > 0 ? first.info.fps_n : kUsualRate;
  info_.fps_d = first.info.fps_n > 0 ? first.info.fps_d : 1;
  gst_util_fraction_multiply(info_.fps_n, info_.fps_d, 1, config_.sources[first.source].keep_one_in,
                             &info_.fps_n, &info_.fps_d);
  caps_.reset(gst_video_info_to_caps(&info_));
  pool_.reset(gst_buffer_pool_new());
  GstStructure* settings = gst_buffer_pool_get_config(pool_.get());
  gst_buffer_pool_config_set_params(settings, caps_.get(), info_.size, 0, 0);
  gst_buffer_pool_set_config(pool_.get(), settings);
  gst_buffer_pool_set_active(pool_.get(), TRUE);
  canvas_.reset(gst_buffer_new_allocate(nullptr, info_.size, nullptr));
  blacken(frame_of(MappedFrame(info_, canvas_.get(), GST_MAP_WRITE).video()));
}

Rect Screen::area_of(int tile) const {
  const int width = even(info_.width / config_.columns);
  const int height = even(info_.height / config_.rows);
  return {tile % config_.columns * width, tile / config_.columns * height, width, height};
}

void Screen::paint(const SourceFrame& frame, const GstVideoFrame& video, const Draw& draw) {
  if (!canvas_) start(frame);
  time_ = std::min(time_, frame.elapsed);
  duration_ = std::min(duration_, frame.duration);

  const int number = config_.tiled ? frame.source : 0;
  const MappedFrame canvas(info_, canvas_.get(), GST_MAP_READWRITE);
  const GstVideoFrame whole = part_of(canvas.video(), area_of(number));
  GstVideoFrame part =
      part_of(whole, area_in_tile(config_, {video.info.width, video.info.height}, area_of(number)));
  if (config_.padded) blacken(frame_of(whole));
  Tile& tile = tiles_[number];
  if (!tile.converter || gst_video_info_is_equal(&tile.from, &video.info) == FALSE) {
    tile.from = video.info;
    // The converter changes neither of these, and refuses to be asked.
    part.info.fps_n = tile.from.fps_n;
    part.info.fps_d = tile.from.fps_d;
    part.info.interlace_mode = tile.from.interlace_mode;
    tile.converter.reset(gst_video_converter_new(
        &tile.from, &part.info,
        gst_structure_new("options", GST_VIDEO_CONVERTER_OPT_RESAMPLER_METHOD,
                          GST_TYPE_VIDEO_RESAMPLER_METHOD, GST_VIDEO_RESAMPLER_METHOD_LINEAR,
                          nullptr)));
    if (!tile.converter) fail("the frames of source {} cannot be scaled", frame.source);
  }
  gst_video_converter_frame(tile.converter.get(), &video, &part);
  draw(frame_of(whole), frame_of(part));
}

void Screen::show(std::optional<GstClockTime> now, const std::function<void(const Frame&)>& draw) {
  if (!GST_CLOCK_TIME_IS_VALID(time_)) return;
  GstBuffer* acquired = nullptr;
  if (gst_buffer_pool_acquire_buffer(pool_.get(), &acquired, nullptr) != GST_FLOW_OK) {
    throw std::bad_alloc();
  }
  const Owned<GstBuffer> picture(acquired);
  {
    const MappedFrame copy(info_, picture.get(), GST_MAP_READWRITE);
    gst_buffer_extract(canvas_.get(), 0, copy.video().data[0], info_.size);
    draw(frame_of(copy.video()));
  }
  if (config_.tiled && now) time_ = *now;
  if (!origin_) origin_ = time_;
  picture->pts = std::max(time_ - std::min(time_, *origin_), earliest_next_);
  picture->duration = duration_;
  earliest_next_ = picture->pts + GST_MSECOND;
  time_ = duration_ = GST_CLOCK_TIME_NONE;
  for (VideoSink& sink : sinks_) sink.push(picture.get(), caps_.get());
}

}  // namespace tare::gstreamer
