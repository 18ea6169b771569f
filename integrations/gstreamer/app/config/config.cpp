#include "gstreamer/app/config/config.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tare::gstreamer {
namespace {

using vision::Group;

constexpr int kSmallestPicture = 16;

Size size_in(Group& group, Size size) {
  return {group.integer("width", size.width, kSmallestPicture, vision::kMaxSide),
          group.integer("height", size.height, kSmallestPicture, vision::kMaxSide)};
}

// DeepStream gives a font's size in points, at 96 pixels an inch.
int font_pixels(Group& group, std::string_view key) {
  return (group.integer(key, 0, 0, 500) * 4 + 1) / 3;
}

std::optional<vision::Colour> colour_in(Group& group, std::string_view key) {
  const std::vector<float> parts = group.reals(key);
  if (parts.empty()) return {};
  const auto is_outside = [](float part) { return part < 0 || part > 1; };
  if (parts.size() != 4 || std::any_of(parts.begin(), parts.end(), is_outside)) {
    group.refuse(key, "a colour is red;green;blue;alpha, each from 0 to 1");
    return {};
  }
  const auto byte = [&](int i) { return static_cast<uint8_t>(std::lround(255 * parts[i])); };
  return vision::Colour{{byte(0), byte(1), byte(2)}, byte(3)};
}

// The keys are the prefix and a class's number, or the prefix alone for any class.
std::map<int, vision::Colour> colours_in(Group& group, std::string_view prefix) {
  std::map<int, vision::Colour> colours;
  for (const std::string& key : group.keys(prefix)) {
    int label = -1;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data() + prefix.size(), end, label).ptr != end) continue;
    if (const auto colour = colour_in(group, key)) colours[label] = *colour;
  }
  return colours;
}

class AppReader {
 public:
  AppReader(const std::string& path, const vision::Warn& warn)
      : settings_(checked(vision::Settings::read(path))), path_(settings_.path()), warn_(warn) {}

  AppConfig read() {
    if (settings_.find("property") != nullptr) {
      fail("{} describes a model. Name it with config-file in an application's [primary-gie]",
           path_);
    }
    config_.files = {path_};
    std::vector<const Group*> read;
    for (Group& group : settings_.groups()) {
      if (!group.flag("enable", !needs_enabling(group))) continue;
      group.ignore({"nvbuf-memory-type", "gpu-id", "compute-hw"});
      if (read_group(group)) read.push_back(&group);
    }
    check(settings_.status());
    for (const Group* group : read) group->warn_of_the_rest(warn_);
    if (!skipped_.empty()) {
      warn_(fmt::format("{}: skipped, because tare does not implement them:{}", path_, skipped_));
    }
    if (config_.sources.empty()) {
      fail("{} has no [sourceN] group with enable=1, and no list of sources", path_);
    }
    for (auto& [order, model] : models_) config_.models.push_back(std::move(model));
    if (config_.style) config_.style->track_ids = shows_track_ids_;
    if (!config_.tracks_folder.empty() && !config_.tracker) {
      warn_(fmt::format("{}: kitti-track-output-dir gets nothing without a [tracker]", path_));
      config_.tracks_folder.clear();
    }
    arrange_picture();
    return std::move(config_);
  }

 private:
  static bool needs_enabling(const Group& group) {
    const std::string& name = group.name();
    return group.number_after("source") || group.number_after("sink") ||
           group.number_after("secondary-gie") || name == "primary-gie" || name == "osd" ||
           name == "tiled-display" || name == "tracker" || name == "nvds-analytics";
  }

  // False if it is skipped, or read along with another.
  bool read_group(Group& group) {
    const std::string& name = group.name();
    if (group.number_after("sink")) {
      const std::string lack = read_sink(group, settings_.find("message-converter"), config_);
      if (!lack.empty()) skipped_ += fmt::format(" [{}] {}", name, lack);
      return lack.empty();
    }
    if (name == "message-converter") return false;
    if (name == "source-attr-all") return settings_.find("source-list") != nullptr;
    if (group.number_after("source")) {
      read_sources(group, config_);
    } else if (name == "source-list") {
      read_source_list(group, settings_.find("source-attr-all"), config_);
    } else if (name == "source") {
      read_source_table(group, config_, warn_);
    } else if (name == "primary-gie") {
      read_model(group, -1);
    } else if (const std::optional<int> number = group.number_after("secondary-gie")) {
      read_model(group, *number);
    } else if (name == "application") {
      read_application(group);
    } else if (name == "streammux") {
      read_muxer(group);
    } else if (name == "tracker") {
      read_tracker(group);
    } else if (name == "nvds-analytics") {
      config_.analytics = config_file_in(group);
    } else if (name == "tiled-display") {
      read_tiles(group);
    } else if (name == "osd") {
      read_overlay(group);
    } else if (name == "tests") {
      config_.loop = group.flag("file-loop");
    } else {
      skipped_ += fmt::format(" [{}]", name);
      return false;
    }
    return true;
  }

  static std::string config_file_in(Group& group) {
    group.rename("config-file-path", "config-file");
    if (!group.has("config-file")) group.refuse("config-file", "this group needs one");
    return group.path("config-file");
  }

  void read_application(Group& group) {
    const int seconds = group.integer("perf-measurement-interval-sec", 5);
    config_.report_seconds = group.flag("enable-perf-measurement") ? std::max(seconds, 1) : 0;
    config_.resources = vision::Resources::read(group);
    config_.reserve = group.size("memory-reserve").value_or(0);
    config_.results_file = group.path("results-file");
    config_.detections_folder = group.path("gie-kitti-output-dir");
    config_.tracks_folder = group.path("kitti-track-output-dir");
  }

  void read_muxer(Group& group) {
    const int timeout = group.integer("batched-push-timeout", -1, -1);
    if (timeout >= 0) config_.batch_timeout_us = timeout;
    config_.padded = group.flag("enable-padding");
    const Size size = size_in(group, AppConfig().picture);
    if (group.has("width") || group.has("height") || config_.padded) config_.muxer = size;
    group.ignore({"attach-sys-ts", "attach-sys-ts-as-ntp", "batch-size", "buffer-pool-size",
                  "live-source", "sync-inputs"});
  }

  // The other keys size the pixels and the batches of NVIDIA's trackers.
  void read_tracker(Group& group) {
    config_.tracker = group.path("ll-config-file");
    shows_track_ids_ = group.flag("display-tracking-id", true);
    const std::string library = group.text("ll-lib-file");
    if (!library.empty() && !library.ends_with("libnvds_nvmultiobjecttracker.so")) {
      warn_(
          fmt::format("{}: that library is not loaded; tare's own tracker, which matches boxes "
                      "as ByteTrack does, runs in its place",
                      group.place("ll-lib-file")));
    }
    group.ignore({"tracker-width", "tracker-height", "enable-batch-process", "enable-past-frame",
                  "tracking-surface-type", "tracking-id-reset-mode", "user-meta-pool-size"});
  }

  void read_tiles(Group& group) {
    config_.tiled = true;
    config_.rows = group.integer("rows", 1, 1, kMaxSources);
    config_.columns = group.integer("columns", 1, 1, kMaxSources);
    config_.picture = size_in(group, config_.picture);
  }

  void read_overlay(Group& group) {
    vision::Style& style = config_.style.emplace(vision::Style());
    style.boxes = group.flag("display-bbox", true);
    style.labels = group.flag("display-text", true);
    style.masks = group.flag("display-mask", true);
    style.line_width = group.integer("border-width", 0, 0, 100);
    style.text_size = font_pixels(group, "text-size");
    if (const std::string font = group.text("font"); !font.empty()) style.font = font;
    style.text_colour = colour_in(group, "text-color").value_or(style.text_colour);
    style.text_background = colour_in(group, "text-bg-color");
    AppConfig::Clock clock = {
        group.integer("clock-x-offset", 0, 0, vision::kMaxSide),
        group.integer("clock-y-offset", 0, 0, vision::kMaxSide),
        font_pixels(group, "clock-text-size"),
        colour_in(group, "clock-color").value_or(vision::Colour{{255, 0, 0}})};
    clock.colour.alpha = 255;  // NVIDIA's samples give 0, and mean a clock that shows
    if (group.flag("show-clock")) config_.clock = clock;
    group.ignore({"process-mode"});
  }

  // The primary model has the order -1.
  void read_model(Group& group, int order) {
    if (group.integer("plugin-type", 0) != 0) {
      group.refuse("plugin-type", "Triton's configs cannot be read; write one for nvinfer");
    }
    AppConfig::Model& model = models_[order] = {config_file_in(group)};
    const auto pass_on = [&](const char* key, int least, int most = INT_MAX) {
      group.integer(key, 0, least, most);  // so that a mistake is reported with its line
      if (group.has(key)) model.overrides[key] = group.text(key);
    };
    for (const char* key : {"gie-unique-id", "gpu-id", "interval"}) pass_on(key, 0);
    pass_on("batch-size", 1, vision::kMaxBatch);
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
    model.box_colours = colours_in(group, "bbox-border-color");
    model.fill_colours = colours_in(group, "bbox-bg-color");
  }

  void arrange_picture() {
    const auto count = static_cast<int>(config_.sources.size());
    if (!config_.tiled) {
      config_.picture = config_.muxer.value_or(config_.picture);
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
    if (config_.picture.width < 2 * config_.columns || config_.picture.height < 2 * config_.rows) {
      fail("{}: [tiled-display] is too small for its rows and columns", path_);
    }
  }

  vision::Settings settings_;
  std::string path_;
  const vision::Warn& warn_;
  AppConfig config_;
  std::map<int, AppConfig::Model> models_;
  std::string skipped_;
  bool shows_track_ids_ = true;
};

}  // namespace

Rect AppConfig::place_in_muxer(Size frame) const {
  const auto [width, height] = muxer_size(frame);
  if (!padded) return {0, 0, width, height};
  const double scale = std::min(1.0 * width / frame.width, 1.0 * height / frame.height);
  const auto scaled = [&](int side) { return std::max<int>(std::lround(side * scale), 1); };
  const Size inner = {scaled(frame.width), scaled(frame.height)};
  return {(width - inner.width) / 2, (height - inner.height) / 2, inner.width, inner.height};
}

AppConfig config_for_video(const std::string& video, const AppConfig::Model& model,
                           const std::string& drawing) {
  AppConfig config = {.sources = {{}}, .models = {model}, .tracker = "", .picture_is_source = true};
  (video.find("://") == video.npos ? config.sources[0].file : config.sources[0].uri) = video;
  if (drawing.empty()) return config;
  config.style.emplace();
  config.sinks.push_back({.name = "--draw",
                          .kind = SinkConfig::Kind::kFile,
                          .sync = false,
                          .file = drawing,
                          .matroska = drawing.ends_with(".mkv"),
                          .bitrate = 8'000'000,
                          .key_interval = 30});
  return config;
}

AppConfig read_app_config(const std::string& path, const vision::Warn& warn) {
  return AppReader(path, warn).read();
}

}  // namespace tare::gstreamer
