// The encoders of recordings and of RTSP streams.
#pragma once

#include "gstreamer/app/config/config.h"
#include "gstreamer/app/pipeline.h"

namespace tare::gstreamer {

struct Encoder {
  SinkConfig::Codec codec;
  const char* element;
  const char* parser;    // that must follow it, or null
  const char* settings;  // of bits a second, thousands of them, threads, and frames between keys
  // Measured, with the frames that it holds.
  int64_t fixed_bytes;
  int bytes_per_pixel;

  // The best that opens here.
  static const Encoder& choose(const SinkConfig& config);
  // The one that a machine with no encoder in its hardware is likely to use.
  static const Encoder& usual(const SinkConfig& config);

  std::string description() const;
  void configure(Pipeline& pipeline, const SinkConfig& config, int threads) const;
  int64_t memory_bytes(Size picture) const;
};

}  // namespace tare::gstreamer
