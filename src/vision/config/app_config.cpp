#include "vision/config/app_config.h"

#include <algorithm>
#include <cmath>

#include "base/file.h"

namespace tare::vision {
namespace {

constexpr int kSmallestPicture = 16;

class AppReader {
 public:
  AppReader(std::string_view text, const std::string& path, const Warn& warn)
      : path_(path), warn_(warn), groups_(parse_settings(text, path)) {}

  AppConfig read() {
    if (find_group(groups_, "property") != nullptr) {
      fail("{} describes a model. Name it with config-file in an application's [primary-gie]",
           path_);
    }
    for (Group& group : groups_) {
      if (!group.flag("enable", !needs_enabling(group))) continue;
      group.ignore({"nvbuf-memory-type", "gpu-id"});
      if (read_group(group)) group.warn_of_the_rest(warn_);
    }
    if (!skipped_.empty()) {
      warn_(fmt::format("{}: skipped, because tare does not implement them:{}", path_, skipped_));
    }
    if (config_.sources.empty()) fail("{} has no [sourceN] group with enable=1", path_);
    for (auto& [order, model] : models_) config_.models.push_back(std::move(model));
    arrange_picture();
    return std::move(config_);
  }

 private:
  static bool needs_enabling(const Group& group) {
    return group.number_after("source") || group.number_after("sink") ||
           group.number_after("secondary-gie") || group.name() == "primary-gie" ||
           group.name() == "osd" || group.name() == "tiled-display";
  }

  bool skip(const Group& group, std::string_view detail = "") {
    skipped_ += fmt::format(" [{}]{}", group.name(), detail);
    return false;
  }

  // False if it is skipped.
  bool read_group(Group& group) {
    if (group.number_after("sink")) return read_sink(group);
    if (group.number_after("source")) {
      read_source(group);
    } else if (group.name() == "primary-gie") {
      read_model(group, -1);
    } else if (const std::optional<int> number = group.number_after("secondary-gie")) {
      read_model(group, *number);
    } else if (group.name() == "application") {
      read_application(group);
    } else if (group.name() == "streammux") {
      read_muxer(group);
    } else if (group.name() == "tiled-display") {
      read_tiles(group);
    } else if (group.name() == "osd") {
      read_overlay(group);
    } else if (group.name() == "tests") {
      config_.loop = group.flag("file-loop");
    } else {
      return skip(group);
    }
    return true;
  }

  void read_application(Group& group) {
    const int seconds = group.integer("perf-measurement-interval-sec", 5);
    config_.report_seconds = group.flag("enable-perf-measurement") ? std::max(seconds, 1) : 0;
    config_.resources = Resources::read(group);
    config_.reserve = group.size("memory-reserve");
    config_.results_file = group.path("results-file");
  }

  static void read_size(Group& group, int& width, int& height) {
    width = group.integer("width", width, kSmallestPicture, kMaxSide);
    height = group.integer("height", height, kSmallestPicture, kMaxSide);
  }

  void read_muxer(Group& group) {
    const int timeout = group.integer("batched-push-timeout", -1, -1);
    if (timeout >= 0) config_.batch_timeout_us = timeout;
    read_size(group, muxer_width_, muxer_height_);
    group.ignore({"attach-sys-ts", "attach-sys-ts-as-ntp", "batch-size", "buffer-pool-size",
                  "compute-hw", "enable-padding", "live-source", "sync-inputs"});
  }

  void read_tiles(Group& group) {
    config_.tiled = true;
    config_.rows = group.integer("rows", 1, 1, kMaxSources);
    config_.columns = group.integer("columns", 1, 1, kMaxSources);
    read_size(group, config_.width, config_.height);
    group.ignore({"compute-hw"});
  }

  void read_overlay(Group& group) {
    constexpr int kPointsPerDot = 7;
    const int points = group.integer("text-size", 0, 0, 500);
    config_.style = {.boxes = group.flag("display-bbox", true),
                     .labels = group.flag("display-text", true),
                     .masks = group.flag("display-mask", true),
                     .line_width = group.integer("border-width", 0, 0, 100),
                     .text_size = (points + kPointsPerDot - 2) / kPointsPerDot};
    group.ignore({"font", "process-mode", "show-clock", "text-bg-color", "text-color"});
    group.ignore_starting({"clock-"});
  }

  void add_source(Group& group, SourceConfig source) {
    if (std::ssize(config_.sources) == kMaxSources) {
      group.refuse("enable", "the limit is {} sources", kMaxSources);
    }
    source.id = static_cast<int>(config_.sources.size());
    config_.sources.push_back(std::move(source));
  }

  // DeepStream's samples write a relative path after "file://".
  void add_uri(Group& group, SourceConfig source, const std::string& uri) {
    constexpr std::string_view kFile = "file://";
    if (uri.empty()) group.refuse("uri", "this type of source needs one");
    if (uri.starts_with(kFile)) {
      source.file = group.resolve(uri.substr(kFile.size()));
      if (source.file.empty()) group.refuse("uri", "it names no file");
    } else if (uri.find("://") == uri.npos) {
      source.file = group.resolve(uri);
    } else {
      source.uri = uri;
    }
    add_source(group, std::move(source));
  }

  void read_source(Group& group) {
    enum Type : uint8_t { kV4l2 = 1, kUri, kManyUris, kRtsp, kCsi };
    constexpr int kTcp = 4;
    SourceConfig source = {.pipeline = group.text("pipeline"),
                           .width = group.integer("camera-width", 0, 0, kMaxSide),
                           .height = group.integer("camera-height", 0, 0, kMaxSide),
                           .rate = group.integer("camera-fps-n", 0),
                           .rate_divisor = group.integer("camera-fps-d", 1, 1),
                           .latency_ms = group.integer("latency", 100),
                           .tcp_only = group.integer("select-rtp-protocol", 0) == kTcp,
                           .reconnect_seconds = group.integer("rtsp-reconnect-interval-sec", 0, -1),
                           .keep_one_in = std::max(group.integer("drop-frame-interval", 0), 1)};
    const int type = group.integer("type", kUri, kV4l2, kCsi);
    const int count = group.integer("num-sources", 1, 1, kMaxSources);
    const int node = group.integer("camera-v4l2-dev-node", 0);
    const int sensor = group.integer("camera-csi-sensor-id", 0);
    const std::string uri = group.text("uri");
    group.ignore({"camera-id", "cudadec-memtype", "num-extra-surfaces"});

    if (!source.pipeline.empty()) return add_source(group, source);
    if (type == kV4l2) {
      source.device = fmt::format("/dev/video{}", node);
      return add_source(group, source);
    }
    if (type == kCsi) {
      source.pipeline = fmt::format(
          "nvarguscamerasrc sensor-id={} ! video/x-raw(memory:NVMM){} ! "
          "nvvidconv",
          sensor, source.camera_fields());
      return add_source(group, source);
    }
    if (type != kManyUris) return add_uri(group, source, uri);
    const size_t mark = uri.find("%d");
    for (int i = 0; i < count; ++i) {
      add_uri(group, source,
              mark == uri.npos ? uri : std::string(uri).replace(mark, 2, std::to_string(i)));
    }
  }

  bool read_sink(Group& group) {
    enum Type : uint8_t { kFake = 1, kWindow, kFile, kRtsp, kScreen };
    const int type = group.integer("type", kFake, kFake);
    if (type == kRtsp || type > kScreen) return skip(group, fmt::format(" of type {}", type));
    using Kind = SinkConfig::Kind;
    const SinkConfig& sink = config_.sinks.emplace_back(SinkConfig{
        .name = group.name(),
        .kind = type == kFake ? Kind::kFake : (type == kFile ? Kind::kFile : Kind::kDisplay),
        .sync = group.flag("sync", type == kWindow || type == kScreen),
        .source = group.integer("source-id", 0),
        .file = group.path("output-file"),
        .matroska = group.integer("container", 1, 1, 2) == 2,
        .codec = static_cast<SinkConfig::Codec>(group.integer("codec", 1, 1, 3) - 1),
        .software = group.flag("enc-type"),
        .bitrate = group.integer("bitrate", 4'000'000, 1000, 2'000'000'000)});
    if (type == kFile && sink.file.empty()) group.refuse("output-file", "a file sink needs one");
    group.ignore({"conn-id", "display-id", "height", "iframeinterval", "offset-x", "offset-y",
                  "overlay-id", "plane-id", "profile", "qos", "width"});
    return true;
  }

  // The primary model has the order -1.
  void read_model(Group& group, int order) {
    if (group.integer("plugin-type", 0) != 0) {
      group.refuse("plugin-type", "Triton's configs cannot be read; write one for nvinfer");
    }
    group.rename("config-file-path", "config-file");
    AppConfig::Model& model = models_[order] = {group.path("config-file")};
    if (model.path.empty()) group.refuse("config-file", "every model needs one");
    const auto pass_on = [&](const char* key, int least, int most = INT_MAX) {
      group.integer(key, 0, least, most);  // so that a mistake is reported with its line
      if (group.has(key)) model.overrides[key] = group.text(key);
    };
    for (const char* key : {"gie-unique-id", "gpu-id", "interval"}) pass_on(key, 0);
    pass_on("batch-size", 1, kMaxBatch);
    pass_on("operate-on-gie-id", -1);
    pass_on("process-mode", 1, 2);
    if (!group.integers("operate-on-class-ids").empty()) {
      model.overrides["operate-on-class-ids"] = group.text("operate-on-class-ids");
    }
    for (const char* key : {"labelfile-path", "model-engine-file"}) {
      if (const std::string path = group.path(key); !path.empty()) model.overrides[key] = path;
    }
    if (order < 0) {
      model.overrides["process-mode"] = "1";
    } else if (group.integer("operate-on-gie-id", -1, -1) >= 0) {
      model.overrides.emplace("process-mode", "2");
    } else {
      model.overrides["default-process-mode"] = "2";
    }
    group.ignore_starting({"bbox-border-color", "bbox-bg-color"});
  }

  void arrange_picture() {
    const auto count = static_cast<int>(config_.sources.size());
    if (!config_.tiled) {
      config_.width = muxer_width_;
      config_.height = muxer_height_;
      for (const SinkConfig& sink : config_.sinks) {
        if (sink.source < count || sink.kind == SinkConfig::Kind::kFake) continue;
        fail("{}: [{}] shows source {}, but the last is {}", path_, sink.name, sink.source,
             count - 1);
      }
    } else if (config_.rows * config_.columns < count) {
      config_.columns = static_cast<int>(std::ceil(std::sqrt(count)));
      config_.rows = (count + config_.columns - 1) / config_.columns;
      warn_(fmt::format("{}: [tiled-display] has too few tiles for {} sources, so it gets {} by {}",
                        path_, count, config_.rows, config_.columns));
    }
    if (config_.width < 2 * config_.columns || config_.height < 2 * config_.rows) {
      fail("{}: [tiled-display] is too small for its rows and columns", path_);
    }
  }

  const std::string& path_;
  const Warn& warn_;
  std::vector<Group> groups_;
  AppConfig config_;
  std::map<int, AppConfig::Model> models_;
  std::string skipped_;
  int muxer_width_ = config_.width;
  int muxer_height_ = config_.height;
};

}  // namespace

std::string SourceConfig::camera_fields() const {
  std::string fields;
  if (width > 0) fields += fmt::format(",width={}", width);
  if (height > 0) fields += fmt::format(",height={}", height);
  if (rate > 0) fields += fmt::format(",framerate={}/{}", rate, rate_divisor);
  return fields;
}

AppConfig parse_app_config(std::string_view text, const std::string& path, const Warn& warn) {
  return AppReader(text, path, warn).read();
}

AppConfig read_app_config(const std::string& path, const Warn& warn) {
  return parse_app_config(read_file(path, kMaxConfigBytes), real_path(path), warn);
}

}  // namespace tare::vision
