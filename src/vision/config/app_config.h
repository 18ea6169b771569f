// What one of deepstream-app's config files says. docs/video.md lists the keys.
#pragma once

#include "vision/config/infer_config.h"
#include "vision/draw/overlay.h"

namespace tare::vision {

constexpr int kMaxSources = 256;

struct SourceConfig {
  int id = 0;
  // One of these four.
  std::string file;
  std::string uri;
  std::string pipeline;  // as gst-launch-1.0 takes it
  std::string device;    // of V4L2

  int width = 0;  // of a camera; 0: its own choice
  int height = 0;
  int rate = 0;
  int rate_divisor = 1;
  int latency_ms = 100;
  bool tcp_only = false;
  int reconnect_seconds = 0;  // 0: never
  int keep_one_in = 1;

  std::string camera_fields() const;  // to go at the end of caps
};

struct SinkConfig {
  enum class Kind : uint8_t { kFake, kDisplay, kFile };
  enum class Codec : uint8_t { kH264, kH265, kMpeg4 };

  std::string name;
  Kind kind = Kind::kFake;
  bool sync = true;
  int source = 0;  // what it shows when there are no tiles
  std::string file;
  bool matroska = false;
  Codec codec = Codec::kH264;
  bool software = false;
  int bitrate = 0;
};

struct AppConfig {
  struct Model {
    std::string path;
    Overrides overrides;
  };

  std::vector<SourceConfig> sources;
  std::vector<Model> models;  // in the order in which they run
  std::vector<SinkConfig> sinks;

  Resources resources;
  std::optional<int64_t> reserve;
  std::string results_file;
  int report_seconds = 0;  // 0: only at the end
  bool loop = false;
  int batch_timeout_us = 40000;

  bool tiled = false;
  int rows = 1;
  int columns = 1;
  int width = 1280;  // of what the sinks get
  int height = 720;
  std::optional<Style> style;  // of the overlay, if there is one
};

// Opens no file. `path` is for messages, and is where relative paths start.
AppConfig parse_app_config(std::string_view text, const std::string& path, const Warn& warn);
AppConfig read_app_config(const std::string& path, const Warn& warn);

}  // namespace tare::vision
