// All the sources, and the batches that their frames make.
#pragma once

#include <deque>

#include "gstreamer/app/sources/source.h"

namespace tare::gstreamer {

// Each decoder's threads, on a machine with so many cores.
int decoder_threads(size_t sources, int cores);

class Muxer {
 public:
  // Returns once each source has shown its header, has failed, or has been waited for long enough.
  // The config must outlive it.
  Muxer(const AppConfig& config, int threads, const vision::Warn& warn);

  const std::deque<Source>& sources() const { return sources_; }
  bool is_over() const;
  bool has_camera() const;  // or another live source, which has not ended

  // `keeps_time`: files play no faster than they were filmed. `is_shown_together`: their frames
  // come in the order of their times, whatever their rates.
  void start(std::span<const int64_t> shares, SpareMemory& spare, bool keeps_time,
             bool is_shown_together);
  GstClockTime elapsed() const;  // since then

  // At most one frame of each source; or, after a short wait, none yet.
  std::vector<SourceFrame> gather();

 private:
  void read_headers();
  std::vector<SourceFrame> take(const std::vector<Source*>& ready);

  const AppConfig& config_;
  Event event_;
  std::deque<Source> sources_;
  std::vector<bool> is_late_;  // it missed the last batch, so the next does not wait for it
  bool keeps_time_ = false;
  bool is_shown_together_ = false;
  Clock::time_point started_;
  std::optional<Clock::time_point> deadline_;  // of the batch that is forming
};

}  // namespace tare::gstreamer
