// One [sourceN]: its decoded frames, until it ends or fails.
#pragma once

#include "gstreamer/app/pipeline.h"
#include "vision/config/app_config.h"

namespace tare::gstreamer {

class Source {
 public:
  // Nothing here fails: trouble is warned of, and ends this source alone.
  Source(vision::SourceConfig config, bool loops, Doorbell& doorbell, vision::Warn warn);

  // Takes a frame from the pipeline if there is one, and none is waiting already.
  void poll();
  GstSample* waiting() const { return waiting_.get(); }
  Owned<GstSample> take();

  const vision::SourceConfig& config() const { return config_; }
  bool is_over() const { return !pipeline_ && !retry_at_ && !waiting_; }
  bool is_live() const { return is_live_; }
  int64_t frames() const { return frames_; }  // that have been taken
  const std::string& error() const { return error_; }

 private:
  void open();
  void pull();
  void close(const std::string& error);
  bool reconnects() const;

  vision::SourceConfig config_;
  bool loops_;
  Doorbell& doorbell_;
  vision::Warn warn_;

  std::optional<Pipeline> pipeline_;
  GstElement* sink_ = nullptr;
  Owned<GstSample> waiting_;
  bool is_live_ = false;
  int64_t decoded_ = 0;
  int64_t decoded_before_loop_ = 0;
  int64_t frames_ = 0;
  Clock::time_point last_heard_;
  std::optional<Clock::time_point> retry_at_;
  std::string error_;
};

}  // namespace tare::gstreamer
