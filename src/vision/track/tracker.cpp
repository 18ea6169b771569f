#include "tare/vision/tracker.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/failure.h"
#include "vision/decode/boxes.h"
#include "vision/track/assignment.h"

namespace tare::vision {
namespace {

constexpr int kMostTracks = 4096;
constexpr int kMostSources = 4096;
constexpr int kMostDetections = Candidates::kMostObjects;
constexpr int64_t kLabelBytes = 64;

// Deviations in a frame, as shares of a box's size. They are ByteTrack's.
constexpr float kPlaceNoise = 1.0F / 20;
constexpr float kSpeedNoise = 1.0F / 160;
constexpr float kWeakOverlap = 0.5F;  // the least, for a weak detection
constexpr float kWideOverlap = 0.25F;
constexpr int kYoung = 4;            // sightings
constexpr float kOtherClass = 0.8F;  // what a match across classes is worth

std::array<float, 4> centre_and_size(const Rect& box) {
  const auto width = static_cast<float>(box.width);
  const auto height = static_cast<float>(box.height);
  return {static_cast<float>(box.left) + width / 2, static_cast<float>(box.top) + height / 2, width,
          height};
}

Corners widened_by(const Corners& box, float share) {
  const float across = share * (box[2] - box[0]);
  const float down = share * (box[3] - box[1]);
  return {box[0] - across, box[1] - down, box[2] + across, box[3] + down};
}

}  // namespace

// One of a box's centre and size. The four are independent, so each has a filter of its own.
struct KalmanFilter {
  static KalmanFilter at(float value, float size) {
    return {value, 0, 4 * kPlaceNoise * kPlaceNoise * size * size, 0,
            100 * kSpeedNoise * kSpeedNoise * size * size};
  }

  void predict(float size) {
    value += speed;
    value_variance += 2 * covariance + speed_variance + kPlaceNoise * kPlaceNoise * size * size;
    covariance += speed_variance;
    speed_variance += kSpeedNoise * kSpeedNoise * size * size;
  }

  void correct(float measured, float size) {
    const float total = value_variance + kPlaceNoise * kPlaceNoise * size * size;
    const float surprise = measured - value;
    value += value_variance / total * surprise;
    speed += covariance / total * surprise;
    speed_variance -= covariance * covariance / total;
    covariance *= 1 - value_variance / total;
    value_variance *= 1 - value_variance / total;
  }

  float value, speed, value_variance, covariance, speed_variance;
};

struct Track {
  float size(size_t axis) const { return std::max(filters[2 + axis % 2].value, 1.0F); }
  Corners box() const { return around(filters[0].value, filters[1].value, size(0), size(1)); }

  std::array<KalmanFilter, 4> filters = {};
  int64_t id = 0;     // 0 while it is on probation
  int age = 0;        // in frames
  int unseen = 0;     // frames since its latest detection
  int misses = 0;     // those of them in which the detector ran
  int sightings = 0;  // counted until it is no longer young
  bool is_matched = false;
  Verdict verdict = {};
  std::optional<RotatedBox> rotated = {};
};

struct Detection {
  Region* region;
  Corners box;
  bool is_strong;
  bool is_matched = false;
};

struct SourceTracks {
  std::vector<Track> tracks;
  bool has_begun = false;
};

// Which detections and tracks may pair off in one round of matching.
struct MatchingRound {
  bool strong;     // detections
  bool confirmed;  // tracks
  float least_overlap;
  // Only young tracks, whose speed is not yet known, and with boxes of twice the size.
  bool is_wide = false;
};

struct Tracker::Impl {
  Impl(const TrackerOptions& given, int sources)
      : options(given), streams(sources), assignment(kMostDetections, given.max_tracks) {
    for (SourceTracks& stream : streams) stream.tracks.reserve(options.max_tracks);
    detections.reserve(kMostDetections);
    foreseen.reserve(options.max_tracks);
  }

  static void predict(Track& track) {
    const std::array sizes = {track.size(0), track.size(1)};
    for (size_t i = 0; i < 4; ++i) {
      if (i >= 2 && track.misses > 0) track.filters[i].speed = 0;  // a hidden box keeps its size
      track.filters[i].predict(sizes[i % 2]);
    }
    track.age = std::min(track.age, INT_MAX - 1) + 1;
    track.unseen = std::min(track.unseen, INT_MAX - 1) + 1;
    track.is_matched = false;
  }

  void take(Track& track, Detection& detection, bool is_trusted = false) {
    track.is_matched = detection.is_matched = true;
    track.unseen = track.misses = 0;
    track.sightings = std::min(track.sightings, kYoung) + 1;
    track.verdict = detection.region->detection;
    track.rotated = detection.region->rotated;
    if (track.id == 0 && (is_trusted || track.age >= options.probation)) track.id = next_id++;
    if (track.id != 0) detection.region->track_id = track.id;
  }

  void match(std::vector<Track>& tracks, const MatchingRound& round) {
    const float widening = round.is_wide ? 0.5F : 0;
    foreseen.clear();
    for (int t = 0; t < std::ssize(tracks); ++t) {
      const Track& track = tracks[t];
      if (track.is_matched || (track.id != 0) != round.confirmed) continue;
      if (round.is_wide && (track.misses > 0 || track.sightings > kYoung)) continue;
      foreseen.emplace_back(widened_by(track.box(), widening), t);
    }
    if (foreseen.empty()) return;
    assignment.start(static_cast<int>(detections.size()), static_cast<int>(tracks.size()));
    for (int d = 0; d < std::ssize(detections); ++d) {
      if (detections[d].is_matched || detections[d].is_strong != round.strong) continue;
      const Corners box = widened_by(detections[d].box, widening);
      const Verdict& verdict = detections[d].region->detection;
      for (const auto& [place, t] : foreseen) {
        if (std::min(std::min(box[2] - place[0], place[2] - box[0]),
                     std::min(box[3] - place[1], place[3] - box[1])) <= 0)
          continue;
        const float shared = overlap(box, place);
        const bool is_same = verdict.class_id == tracks[t].verdict.class_id;
        if (shared <= round.least_overlap || (options.same_class && !is_same)) continue;
        assignment.offer(d, t, (shared - round.least_overlap) * (is_same ? 1 : kOtherClass));
      }
    }
    assignment.solve();
    for (int d = 0; d < std::ssize(detections); ++d) {
      if (assignment.column_of(d) < 0) continue;
      Track& track = tracks[assignment.column_of(d)];
      const std::array<float, 4> measured = centre_and_size(detections[d].region->box);
      const std::array sizes = {track.size(0), track.size(1)};
      for (size_t i = 0; i < 4; ++i) track.filters[i].correct(measured[i], sizes[i % 2]);
      take(track, detections[d]);
    }
  }

  // When there is no room, the track that has been hidden longest gives way.
  void begin_track(SourceTracks& stream, Detection& detection) {
    std::vector<Track>& tracks = stream.tracks;
    const auto covers = [&](const Track& track) {
      return track.misses == 0 && overlap(track.box(), detection.box) > options.max_new_overlap;
    };
    if (options.max_new_overlap < 1 && std::any_of(tracks.begin(), tracks.end(), covers)) return;
    if (std::ssize(tracks) == options.max_tracks) {
      const auto oldest =
          std::max_element(tracks.begin(), tracks.end(),
                           [](const Track& a, const Track& b) { return a.unseen < b.unseen; });
      if (oldest->unseen == 0) return;
      tracks.erase(oldest);
    }
    Track& track = tracks.emplace_back();
    const std::array<float, 4> measured = centre_and_size(detection.region->box);
    for (size_t i = 0; i < 4; ++i)
      track.filters[i] = KalmanFilter::at(measured[i], measured[2 + i % 2]);
    take(track, detection,
         !stream.has_begun);  // what is there from the start has not just appeared
  }

  void follow(SourceTracks& stream, Regions& regions) {
    detections.clear();
    for (Region& region : std::span(regions).subspan(1)) {
      const float score = region.detection.score;
      if (region.parent > 0 || region.box.empty() || score < options.min_score ||
          detections.size() == kMostDetections)
        continue;
      const auto [x, y, width, height] = centre_and_size(region.box);
      region.track_id.reset();
      // Another element's objects may have no score at all.
      detections.push_back(
          {&region, around(x, y, width, height), score >= options.strong_score || score == 0});
    }
    match(stream.tracks, {true, true, options.min_overlap});
    match(stream.tracks, {false, true, kWeakOverlap});
    match(stream.tracks, {true, false, options.min_overlap});
    match(stream.tracks, {true, true, kWideOverlap, true});
    match(stream.tracks, {true, false, kWideOverlap, true});

    for (Track& track : stream.tracks) track.misses += track.is_matched ? 0 : 1;
    std::erase_if(stream.tracks, [&](const Track& track) {
      return track.misses > 0 && (track.id == 0 ? track.misses >= options.early_misses
                                                : track.unseen > options.max_misses);
    });
    for (Detection& detection : detections) {
      if (detection.is_strong && !detection.is_matched) begin_track(stream, detection);
    }
    stream.has_begun = true;
  }

  static void foresee(const SourceTracks& stream, Regions& regions) {
    const Rect whole = regions[0].box;
    for (const Track& track : stream.tracks) {
      if (track.id == 0 || track.misses > 0) continue;
      const Corners box = track.box();
      const auto edge = [&](size_t i) {
        return static_cast<int>(
            std::lround(std::clamp<double>(box[i], 0, i % 2 == 0 ? whole.width : whole.height)));
      };
      Region object = {{edge(0), edge(1), edge(2) - edge(0), edge(3) - edge(1)}, 0, track.verdict};
      object.track_id = track.id;
      object.rotated = track.rotated;
      if (object.rotated)
        std::tie(object.rotated->x, object.rotated->y) =
            std::pair(track.filters[0].value, track.filters[1].value);
      if (!object.box.empty()) regions.push_back(std::move(object));
    }
  }

  TrackerOptions options;
  std::vector<SourceTracks> streams;
  Assignment assignment;
  std::vector<Detection> detections;
  std::vector<std::pair<Corners, int>> foreseen;  // of the tracks in a round
  int64_t next_id = 1;
};

Result<Tracker> Tracker::create(const TrackerOptions& options, int sources) {
  return guarded([&] {
    if (options.max_tracks < 1 || options.max_tracks > kMostTracks || sources < 1 ||
        sources > kMostSources) {
      fail(ErrorCode::kInvalidArgument,
           "a tracker takes 1 to {} sources of 1 to {} tracks, not {} of {}", kMostSources,
           kMostTracks, sources, options.max_tracks);
    }
    return Tracker(std::make_unique<Impl>(options, sources));
  });
}

int64_t Tracker::memory_bytes(const TrackerOptions& options, int sources) {
  return int64_t{sources + 1} * options.max_tracks * (int64_t{sizeof(Track)} + kLabelBytes) +
         kMostDetections * int64_t{sizeof(Detection)} +
         Assignment::bytes(kMostDetections, options.max_tracks);
}

Tracker::Tracker(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Tracker::Tracker(Tracker&&) noexcept = default;
Tracker& Tracker::operator=(Tracker&&) noexcept = default;
Tracker::~Tracker() = default;

Status Tracker::update(Picture& picture) {
  return guarded([&] {
    if (picture.source < 0 || picture.source >= std::ssize(impl_->streams) ||
        picture.regions.empty()) {
      fail(ErrorCode::kInvalidArgument,
           "the tracker has {} sources, and got {} regions of source {}", impl_->streams.size(),
           picture.regions.size(), picture.source);
    }
    SourceTracks& stream = impl_->streams[picture.source];
    std::for_each(stream.tracks.begin(), stream.tracks.end(), Impl::predict);
    picture.examined ? impl_->follow(stream, picture.regions)
                     : Impl::foresee(stream, picture.regions);
  });
}

void Tracker::reset(int source) {
  if (source < 0 || source >= std::ssize(impl_->streams)) return;
  impl_->streams[source].tracks.clear();
  impl_->streams[source].has_begun = false;
}

Result<TrackerOptions> TrackerOptions::read(const std::string& path, const Warn& warn) {
  return guarded([&] {
    Settings settings = unwrap(Settings::read(path));
    if (settings.find("TargetManagement") == nullptr && settings.find("BaseConfig") == nullptr &&
        settings.find("DataAssociator") == nullptr) {
      fail(
          "{} has none of BaseConfig, TargetManagement and DataAssociator, so it is not the config "
          "of "
          "DeepStream's multi-object tracker. Without ll-config-file, the tracker has its "
          "defaults.",
          path);
    }
    const auto real = [&](const char* group, const char* key, float fallback) {
      return settings.group(group).real(key, fallback);
    };
    const auto count = [&](const char* group, const char* key, int fallback) {
      return settings.group(group).integer(key, fallback);
    };
    TrackerOptions options;
    options.min_score = real("BaseConfig", "minDetectorConfidence", 0);
    options.max_tracks = settings.group("TargetManagement")
                             .integer("maxTargetsPerStream", options.max_tracks, 1, kMostTracks);
    options.max_new_overlap =
        real("TargetManagement", "minIouDiff4NewTarget", options.max_new_overlap);
    options.probation = count("TargetManagement", "probationAge", options.probation);
    options.early_misses = count("TargetManagement", "earlyTerminationAge", options.early_misses);
    options.max_misses = count("TargetManagement", "maxShadowTrackingAge", options.max_misses);
    options.same_class =
        count("DataAssociator", "checkClassMatch", count("BaseConfig", "checkClassMatch", 0)) != 0;
    options.min_overlap =
        std::max(real("DataAssociator", "minMatchingScore4Iou", options.min_overlap), 0.0F);
    const bool is_cascaded = count("DataAssociator", "associationMatcherType", 0) == 1;
    options.strong_score =
        is_cascaded ? real("DataAssociator", "tentativeDetectorConfidence", options.strong_score)
                    : options.min_score;

    std::string lacking;
    if (count("VisualTracker", "visualTrackerType", 0) != 0)
      lacking += " NvDCF's following of pixels;";
    if (count("ReID", "reidType", 0) != 0) lacking += " re-identification by embeddings;";
    if (count("StateEstimator", "stateEstimatorType", 0) > 2) lacking += " tracking in 3-D;";
    if (count("Segmenter", "segmenterType", 0) != 0) lacking += " segmentation;";
    unwrap(settings.status());
    if (warn && !lacking.empty()) {
      warn(fmt::format(
          "{} asks for what tare lacks:{} ByteTrack's method runs in its place, on boxes alone",
          path, lacking));
    }
    return options;
  });
}

}  // namespace tare::vision
