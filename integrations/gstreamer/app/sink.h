// One [sinkN] that shows or records frames.
#pragma once

#include "gstreamer/app/pipeline.h"
#include "vision/config/app_config.h"

namespace tare::gstreamer {

bool has_display();

// Its pipeline starts with the first frame, so that a run that fails sooner spoils no file.
class VideoSink {
 public:
  explicit VideoSink(const vision::SinkConfig& config);

  // An estimate of all that it will come to hold.
  int64_t memory_bytes(int width, int height) const;
  // Waits while the sink is behind. The caps stay the same.
  void push(GstBuffer* frame, GstCaps* caps);
  void finish();  // completes the file

 private:
  vision::SinkConfig config_;
  Pipeline pipeline_;
  GstElement* source_;
  bool is_playing_ = false;
};

}  // namespace tare::gstreamer
