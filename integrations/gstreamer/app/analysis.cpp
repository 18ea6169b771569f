#include "gstreamer/app/analysis.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace tare::gstreamer {

Analysis::Analysis(const AppConfig& config, vision::Warn warn)
    : config_(config), warn_(std::move(warn)) {
  read_models();
  if (config.tracker) {
    // NVIDIA's samples name a file that only an installed DeepStream has.
    const bool has_file = std::filesystem::exists(*config.tracker);
    tracking_ = has_file ? checked(vision::TrackerOptions::read(*config.tracker, warn_))
                         : vision::TrackerOptions();
    if (!has_file && !config.tracker->empty()) {
      warn_(fmt::format("[tracker]: there is no {}, so tare's own tracker runs with its defaults",
                        *config.tracker));
    }
  }
  if (config.analytics.empty()) return;
  analytics_ = checked(vision::Analytics::read(config.analytics, warn_));
  if (analytics_->needs_tracks() && !tracking_) {
    fail("{} has lines or directions, which need a [tracker] with enable=1", config.analytics);
  }
}

void Analysis::read_models() {
  for (const AppConfig::Model& model : config_.models) {
    vision::ModelConfig added =
        checked(vision::ModelConfig::read(model.path, model.overrides, warn_));
    added.limit_batch(static_cast<int>(config_.sources.size()));
    const int wanted = added.examines_model();
    const auto feeds = [&](const vision::ModelConfig& earlier) {
      return earlier.finds_objects() && (wanted < 0 || wanted == earlier.id());
    };
    if (added.examines_objects() && std::none_of(models_.begin(), models_.end(), feeds)) {
      warn_(fmt::format("{} examines objects, but no detector{} comes before it, so it never runs",
                        added.path(),
                        wanted < 0 ? "" : fmt::format(" with gie-unique-id={}", wanted)));
    }
    models_.push_back(std::move(added));
  }
}

std::vector<std::string> Analysis::files() const {
  std::vector<std::string> all = {config_.tracker.value_or(""), config_.analytics};
  for (const vision::ModelConfig& model : models_) {
    for (const std::string& file : model.files()) all.push_back(file);
  }
  return all;
}

int64_t Analysis::tracking_bytes() const {
  const auto sources = static_cast<int>(config_.sources.size());
  return (tracking_ ? vision::Tracker::memory_bytes(*tracking_, sources) : 0) +
         (analytics_ ? analytics_->memory_bytes() : 0);
}

void Analysis::open(const vision::PipelineOptions& options) {
  pipeline_ = checked(vision::Pipeline::open(models_, options));
  if (tracking_) {
    tracker_ =
        checked(vision::Tracker::create(*tracking_, static_cast<int>(config_.sources.size())));
  }
  for (const std::string& folder : {config_.detections_folder, config_.tracks_folder}) {
    std::error_code error;
    if (!folder.empty()) std::filesystem::create_directories(folder, error);
    if (error) fail("cannot make the folder {}: {}", folder, error.message());
  }
}

void Analysis::run(std::span<vision::Picture> pictures) {
  if (!models_.empty()) check(pipeline_->run(pictures, 0));
  for (vision::Picture& picture : pictures) {
    write_kitti(config_.detections_folder, picture, false);
    if (tracker_) check(tracker_->update(picture));
    write_kitti(config_.tracks_folder, picture, true);
    if (analytics_) apply_rules(picture);
  }
  for (size_t model = 1; model < models_.size(); ++model) check(pipeline_->run(pictures, model));
}

void Analysis::note_cut(int source) {
  if (tracker_) tracker_->reset(source);
}

// DeepStream's rules and KITTI files are in the muxer's pixels.
vision::Regions Analysis::in_muxer(const vision::Regions& regions) const {
  const Size frame = {regions[0].box.width, regions[0].box.height};
  const Rect place = config_.place_in_muxer(frame);
  const auto across = [&](int x) { return (x * place.width + frame.width / 2) / frame.width; };
  const auto down = [&](int y) { return (y * place.height + frame.height / 2) / frame.height; };
  vision::Regions moved;
  for (const vision::Region& region : regions) {
    const Rect& box = region.box;
    moved.push_back(
        {.box = {place.left + across(box.left), place.top + down(box.top),
                 across(box.right()) - across(box.left), down(box.bottom()) - down(box.top)},
         .parent = region.parent,
         .detection = region.detection,
         .track_id = region.track_id,
         .rules = region.rules});
  }
  moved[0].box = {0, 0, config_.muxer_size(frame).width, config_.muxer_size(frame).height};
  return moved;
}

void Analysis::apply_rules(vision::Picture& picture) {
  vision::Picture moved = {.number = picture.number,
                           .regions = in_muxer(picture.regions),
                           .examined = picture.examined,
                           .source = picture.source};
  moved.frame = {moved.regions[0].box.width, moved.regions[0].box.height};
  check(analytics_->update(moved));
  for (size_t i = 0; i < picture.regions.size(); ++i) {
    picture.regions[i].rules = std::move(moved.regions[i].rules);
  }
}

void Analysis::draw_rules(vision::Overlay& overlay, const Frame& frame, int source,
                          const vision::Regions& regions) const {
  if (analytics_) check(analytics_->draw(overlay, frame, source, in_muxer(regions)));
}

// A space would end a label, and shift the numbers after it.
void Analysis::write_kitti(const std::string& folder, const vision::Picture& picture,
                           bool tracks) const {
  if (folder.empty()) return;
  const std::string path =
      fmt::format("{}/00_{:03}_{:06}.txt", folder, picture.source, picture.number);
  std::ofstream file(path);
  for (vision::Region& object : in_muxer(picture.regions)) {
    if (object.parent < 0 || (tracks && !object.track_id)) continue;
    std::string& label = object.detection.label;
    std::replace_if(
        label.begin(), label.end(), [](unsigned char c) { return c <= ' '; }, '_');
    file << fmt::format("{}{} 0.0 0 0.0 {}.0 {}.0 {}.0 {}.0 0.0 0.0 0.0 0.0 0.0 0.0 0.0 {:f}\n",
                        label.empty() ? std::to_string(object.detection.class_id) : label,
                        tracks ? fmt::format(" {}", *object.track_id) : "", object.box.left,
                        object.box.top, object.box.right(), object.box.bottom(),
                        object.detection.score);
  }
  file.close();
  if (!file) fail(ErrorCode::kSystem, "cannot write {}: {}", path, std::strerror(errno));
}

}  // namespace tare::gstreamer
