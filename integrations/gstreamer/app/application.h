// What `tare app` does: it takes a frame from each source, runs the models on that batch, and hands
// the results to the sinks, until every source has ended.
#pragma once

#include <atomic>
#include <cstdio>
#include <map>

#include "gstreamer/app/screen.h"
#include "gstreamer/app/source.h"
#include "vision/pipeline/cascade.h"

namespace tare::gstreamer {

class Application {
 public:
  // Starts the sources and loads the engines. Progress goes to `report`, unless that is null.
  Application(vision::AppConfig config, const std::string& program, std::FILE* report,
              vision::Warn warn);

  // However it ends, the sinks' files are completed.
  void run(const std::atomic<bool>& stop);

  bool has_failed_source() const;
  Json summary() const;

 private:
  // What is kept about a source from batch to batch.
  struct Stream {
    bool is_late = false;     // it missed the last batch, so the next does not wait for it
    vision::Regions shown;    // stand in for those of frames that `interval` skips
    GstClockTime played = 0;  // the length of its frames so far
    int64_t reported_frames = 0;
  };

  std::vector<vision::InferConfig> read_models() const;
  void check_outputs() const;
  void make_sinks();
  int64_t estimate_reserve();
  bool gather(const std::atomic<bool>& stop);
  void process();
  void record(int source, const GstBuffer& buffer, const vision::Picture& picture);
  void report(bool is_final);

  vision::AppConfig config_;
  std::FILE* report_;
  vision::Warn warn_;
  Doorbell doorbell_;
  std::deque<Source> sources_;
  std::vector<Stream> streams_;
  std::map<int, Screen> screens_;
  bool keeps_time_ = false;
  std::optional<vision::Cascade> cascade_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> results_ = {nullptr, std::fflush};
  Clock::time_point started_;
  Clock::time_point reported_;
  Clock::time_point ended_;
  bool has_warned_of_budget_ = false;
};

}  // namespace tare::gstreamer
