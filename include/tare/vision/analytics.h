// Regions, crowding, line crossing and direction, by the rules in one of nvdsanalytics' configs.
#pragma once

#include "tare/vision/overlay.h"

namespace tare::vision {

class TARE_API Analytics {
 public:
  static Result<Analytics> read(const std::string& path, const Warn& warn = {});

  Analytics(Analytics&&) noexcept;
  Analytics& operator=(Analytics&&) noexcept;
  ~Analytics();

  bool needs_tracks() const;     // it has lines or directions
  int64_t memory_bytes() const;  // it takes no more later

  // Takes every frame of picture.source in order, after the tracker, and fills in Region::rules.
  Status update(Picture& picture);
  // That source's rules and counts, as osd-mode asks.
  Status draw(Overlay& overlay, const Frame& frame, int source, const Regions& regions) const;

  struct Impl;

 private:
  explicit Analytics(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace tare::vision
