// What `tare app` does: it takes a frame from each source, runs the models on that batch, and hands
// the results to the sinks, until every source has ended.
#pragma once

#include <atomic>
#include <cstdio>
#include <map>

#include "gstreamer/app/memory.h"
#include "gstreamer/app/messages/broker.h"
#include "gstreamer/app/messages/payloads.h"
#include "gstreamer/app/sinks/screen.h"

namespace tare::gstreamer {

class Application {
 public:
  // Reads the sources' headers and loads the engines. Progress goes to `report`, unless that is
  // null.
  Application(AppConfig config, const std::string& program, std::FILE* report, vision::Warn warn);

  // However it ends, the sinks' files are completed.
  void run(const std::atomic<bool>& stop);

  bool has_failed_source() const;
  std::string summary() const;  // as JSON

 private:
  // What is kept about a source from batch to batch.
  struct Stream {
    vision::Regions shown;  // stand in for those of frames that `interval` skips
    int64_t reported_frames = 0;
  };

  struct Publisher {
    Payloads payloads;
    std::unique_ptr<Broker> broker;
  };

  void check_outputs() const;
  std::vector<Overheads::Sink> make_sinks();
  void make_overlay();
  void open_results();

  void process(const std::vector<SourceFrame>& batch);
  void record(const SourceFrame& frame, const vision::Regions& regions);
  void publish(const SourceFrame& frame, const vision::Regions& regions);
  void draw_clock(const Frame& picture);

  void check_budget();
  void report(bool is_final);

  AppConfig config_;
  std::FILE* report_;
  vision::Warn warn_;
  Analysis analysis_;
  SpareMemory spare_;  // it outlives the sources
  int threads_;        // of each decoder
  Muxer muxer_;
  std::vector<Stream> streams_;
  std::map<int, Screen> screens_;
  std::optional<vision::Overlay> overlay_;
  std::vector<Publisher> publishers_;
  Overheads overheads_;
  Ledger ledger_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> results_ = {nullptr, std::fflush};
  GstClockTime checked_ = 0;
  GstClockTime reported_ = 0;
  GstClockTime ended_ = 0;
};

}  // namespace tare::gstreamer
