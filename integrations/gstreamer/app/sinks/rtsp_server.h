// Serves one encoded stream to all clients, at /ds-test.
#pragma once

#include "gstreamer/app/config/config.h"
#include "gstreamer/support.h"

namespace tare::gstreamer {

class RtspServer {
 public:
  // Fails in a build without gst-rtsp-server.
  static std::unique_ptr<RtspServer> make(const SinkConfig& config);
  static int64_t memory_bytes(const SinkConfig& config);
  virtual ~RtspServer() = default;

  virtual void listen() = 0;  // and says where
  // Never waits: with no client, or none that keeps up, the frame is dropped. True if the encoder
  // should make a key frame now.
  virtual bool push(GstSample* encoded) = 0;
};

}  // namespace tare::gstreamer
