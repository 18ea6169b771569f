// The picture that sinks get: one source, or all of them in tiles, with what was found drawn on it.
// Its size never changes, whatever the sources do.
#pragma once

#include <deque>

#include "gstreamer/app/sinks/sink.h"
#include "gstreamer/app/sources/source.h"

namespace tare::gstreamer {

class Screen {
 public:
  // Draws on a tile, in which the source's frame has that area.
  using Draw = std::function<void(const Frame& tile, const Frame& area)>;

  // `source` is the one that it shows, unless there are tiles. The config must outlive it.
  Screen(const AppConfig& config, int source);

  static int64_t memory_bytes(const AppConfig& config);  // without its sinks
  std::deque<VideoSink>& sinks() { return sinks_; }

  bool shows(int source) const { return config_.tiled || source == source_; }
  // Puts a frame in its tile. Other tiles keep what they have.
  void paint(const SourceFrame& frame, const GstVideoFrame& video, const Draw& draw);
  // If anything has been painted, gives the picture to the sinks, at the time of the earliest of
  // those frames. Tiles of cameras have no time in common but `now`.
  void show(std::optional<GstClockTime> now, const std::function<void(const Frame&)>& draw);

 private:
  struct Tile {
    GstVideoInfo from = {};
    Owned<GstVideoConverter> converter;
  };

  void start(const SourceFrame& first);
  Rect area_of(int tile) const;

  const AppConfig& config_;
  int source_;
  std::vector<Tile> tiles_;
  GstVideoInfo info_ = {};
  Owned<GstCaps> caps_;
  Owned<GstBufferPool> pool_;
  std::deque<VideoSink> sinks_;
  Owned<GstBuffer> canvas_;

  // Of the frames that have been painted since show().
  GstClockTime time_ = GST_CLOCK_TIME_NONE;
  GstClockTime duration_ = GST_CLOCK_TIME_NONE;
  std::optional<GstClockTime> origin_;  // the time of the first picture
  GstClockTime earliest_next_ = 0;
};

}  // namespace tare::gstreamer
