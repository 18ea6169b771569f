// What one of deepstream-app's config files says. docs/video.md lists the keys.
#pragma once

#include "gstreamer/errors.h"
#include "tare/vision.h"

namespace tare::gstreamer {

constexpr int kMaxSources = 256;

struct SourceConfig {
  int id = 0;
  std::string sensor;  // its name in a broker's messages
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
  int reconnect_seconds = 0;    // 0: never
  int reconnect_attempts = -1;  // in a row; -1: for ever
  int keep_one_in = 1;

  std::string camera_fields() const;  // to go at the end of caps
};

// A sink that takes pictures.
struct SinkConfig {
  enum class Kind : uint8_t { kFake, kDisplay, kFile, kRtsp };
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
  int key_interval = 0;  // frames from one key frame to the next
  std::string address;   // on which an RTSP server listens; empty: loopback
  int port = 0;
};

struct BrokerConfig {
  enum class Protocol : uint8_t { kKafka, kMqtt };

  std::string name;
  Protocol protocol = Protocol::kKafka;
  std::string host;
  int port = 0;
  std::string topic;
  std::string settings;  // the path of the protocol's own, or empty
  std::string sensors;   // the path of the payloads' descriptions, or empty
  bool per_object = true;
  int interval = 0;  // frames
  int64_t queue_bytes = 0;
};

struct Size {
  int width = 0;
  int height = 0;
};

struct AppConfig {
  struct Model {
    std::string path;
    vision::Overrides overrides;
    std::map<int, vision::Colour> box_colours;  // by class, or -1 for any
    std::map<int, vision::Colour> fill_colours;
  };

  struct Clock {
    int left = 0;
    int top = 0;
    int text_size = 0;
    vision::Colour colour;
  };

  std::vector<std::string> files;  // from which this was read
  std::vector<SourceConfig> sources;
  std::vector<Model> models;  // in the order in which they run
  std::vector<SinkConfig> sinks;
  std::vector<BrokerConfig> brokers;

  vision::Resources resources;
  int64_t reserve = 0;  // the least to set aside for all but the models
  std::string results_file;
  std::string detections_folder;  // for KITTI files
  std::string tracks_folder;
  int report_seconds = 0;  // 0: only at the end
  bool loop = false;

  int batch_timeout_us = 40000;
  std::optional<Size> muxer;
  bool padded = false;

  std::optional<std::string> tracker;  // the path of its settings, which may be empty
  std::string analytics;               // the path of its rules

  bool tiled = false;
  int rows = 1;
  int columns = 1;
  Size picture = {1280, 720};          // what the sinks get
  bool picture_is_source = false;      // that takes the first source's size, once it is known
  std::optional<vision::Style> style;  // of the overlay, if there is one
  std::optional<Clock> clock;

  // The muxer's size for a source's frames, and where they lie in it.
  Size muxer_size(Size frame) const { return muxer.value_or(frame); }
  Rect place_in_muxer(Size frame) const;
};

AppConfig read_app_config(const std::string& path, const vision::Warn& warn);
// For `tare run`: one model and a tracker on a file or a URI, drawn into a file if that is named.
AppConfig config_for_video(const std::string& video, const AppConfig::Model& model,
                           const std::string& drawing);

// For the readers of its parts.
void read_sources(vision::Group& group, AppConfig& config);  // [sourceN]
void read_source_list(vision::Group& list, vision::Group* shared_keys, AppConfig& config);
void read_source_table(vision::Group& group, AppConfig& config, const vision::Warn& warn);
// Gives what is not implemented about it, if it is skipped.
std::string read_sink(vision::Group& group, vision::Group* converter, AppConfig& config);

}  // namespace tare::gstreamer
