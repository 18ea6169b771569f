// Gives objects lasting ids, from their boxes alone: a Kalman filter for each track, and
// ByteTrack's two rounds of matching, the second for weak detections.
#pragma once

#include "tare/vision/findings.h"
#include "tare/vision/settings.h"

namespace tare::vision {

struct TARE_API TrackerOptions {
  int max_tracks = 256;        // of each source, hidden ones included; at most 4096
  float min_score = 0;         // weaker detections are passed over
  float strong_score = 0.25F;  // weaker ones only continue a track
  float min_overlap = 0.2F;    // of a detection with the place foreseen for its track
  float max_new_overlap = 1;   // a detection that overlaps a track by more starts no new one
  int probation = 1;           // frames before a new track is reported
  int early_misses = 1;        // those that end it meanwhile
  int max_misses = 30;         // for which a track lives on, hidden
  bool same_class = false;     // whether a match needs that

  // From the YAML that DeepStream's ll-config-file names. Warns of a method that is not this one.
  static Result<TrackerOptions> read(const std::string& path, const Warn& warn = {});
};

// All its tables are made at the start. No two sources share an id.
class TARE_API Tracker {
 public:
  static Result<Tracker> create(const TrackerOptions& options = {}, int sources = 1);
  static int64_t memory_bytes(const TrackerOptions& options, int sources);

  Tracker(Tracker&&) noexcept;
  Tracker& operator=(Tracker&&) noexcept;
  ~Tracker();

  // Takes every frame of picture.source in order, straight after the detector. If the picture was
  // examined, the objects that were found in the whole frame get their track_id, all but those on
  // probation. If not, it gets an object for each track, at the place that is foreseen.
  Status update(Picture& picture);
  void reset(int source);  // ends its tracks, as after a cut

  struct Impl;

 private:
  explicit Tracker(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace tare::vision
