// The picture that sinks get: one source, or all of them in tiles, with what was found drawn on it.
// Its size never changes, whatever the sources do.
#pragma once

#include <deque>

#include "gstreamer/app/sink.h"

namespace tare::gstreamer {

class Screen {
 public:
  // `source` is the one that it shows, unless there are tiles. The config must outlive it.
  Screen(const vision::AppConfig& config, int source);

  std::deque<VideoSink>& sinks() { return sinks_; }
  int64_t memory_bytes() const;

  // Puts a frame in its tile, if it has one here. Other tiles keep what they have.
  void paint(int source, const GstVideoFrame& frame, const vision::Regions& regions);
  // If anything has been painted, gives the picture to the sinks. `now` is its time if a source is
  // live; otherwise it follows the one before.
  void show(std::optional<GstClockTime> now);

 private:
  struct Tile {
    GstVideoInfo from = {};
    Owned<GstVideoConverter> converter;
  };

  void start(const GstVideoInfo& first, int keep_one_in);
  Rect area_of(int tile) const;

  const vision::AppConfig& config_;
  int source_;
  std::deque<VideoSink> sinks_;
  std::vector<Tile> tiles_;
  GstVideoInfo info_ = {};
  Owned<GstCaps> caps_;
  Owned<GstBuffer> canvas_;
  GstClockTime time_ = 0;
  GstClockTime duration_ = 0;  // of the first frame painted since show()
};

// By its own word or its stream's rate, or else a thirtieth of a second.
GstClockTime duration_of(const GstVideoFrame& frame);

}  // namespace tare::gstreamer
