// One [sinkN] that shows, records or serves pictures.
#pragma once

#include "gstreamer/app/sinks/encoder.h"
#include "gstreamer/app/sinks/rtsp_server.h"

namespace tare::gstreamer {

bool has_display();

// An estimate of all that a sink will come to hold. `encoder` is null for a display.
int64_t sink_bytes(const SinkConfig& config, const Encoder* encoder, Size picture);

// Its pipeline starts with the first frame, so that a run that fails sooner spoils no file.
class VideoSink {
 public:
  VideoSink(const SinkConfig& config, int cores);

  const SinkConfig& config() const { return config_; }
  const Encoder* encoder() const { return encoder_; }

  void start();  // a server now listens
  // Waits while the sink is behind. The caps stay the same.
  void push(GstBuffer* frame, GstCaps* caps);
  void finish();  // completes the file

 private:
  SinkConfig config_;
  const Encoder* encoder_;
  std::unique_ptr<RtspServer> server_;  // it outlives the pipeline, which feeds it
  Pipeline pipeline_;
  GstElement* source_;
  bool is_playing_ = false;
  GstClockTime end_ = 0;  // of the last frame
};

}  // namespace tare::gstreamer
