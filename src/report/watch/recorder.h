// The memory of a tree of processes over time.
//
// Totals are cheap, and are read at every sample. Who holds what is dear, and is read as a census
// after each jump, for no more than a small share of the time.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/render/report.h"
#include "report/watch/device_meter.h"
#include "report/watch/processes.h"

namespace tare::report {

struct Recording {
  struct Sample {
    double time = 0;
    int64_t host = 0;  // resident, with pages that the processes share counted once
    int64_t device = 0;
  };

  struct Census {
    struct Entry : Holding {
      int64_t once = 0;  // resident, with shared pages counted once
    };
    struct Process : Holding {
      std::string name;
      int64_t size = 0;  // ProcessSize::resident at the time
    };

    Sample at;
    std::map<Holder, Entry> holders = {};
    std::map<int, Process> processes = {};
  };

  struct Jump {
    Sample from;
    Sample to;
    std::vector<std::pair<Holder, int64_t>> changes = {};  // the largest first
    std::vector<Holder> loaded = {};                       // libraries, the largest first

    int64_t size() const;
  };

  std::vector<Sample> samples;  // in a long run, each is the highest of several
  std::vector<Jump> jumps;      // in a long run, the largest
  Census fullest;
  int64_t host_peak = 0;
  int64_t proportional_peak = 0;
  std::optional<int64_t> device_peak;
  std::string_view device_method;
  std::string_view device_meaning;
  double seconds = 0;
};

class Recorder {
 public:
  static constexpr int kMostSamples = 4096;
  static constexpr int kMostJumps = 256;

  // The arguments are ProcessTree's.
  Recorder(const std::string& root, int pid, int guardian);

  // `time` is seconds since the start. False if no process has memory any more.
  bool sample(double time);

  const Recording::Sample& latest() const { return latest_; }
  const Recording& recording() const { return recording_; }

 private:
  int64_t host_bytes(const std::vector<ProcessSize>& sizes);
  void read_device(const std::vector<ProcessSize>& sizes, Recording::Sample& sample);
  bool is_census_due(const std::vector<ProcessSize>& sizes, const Recording::Sample& sample);
  void take_census(const std::vector<ProcessSize>& sizes, Recording::Sample& sample);
  void keep(const Recording::Sample& sample);
  void keep(Recording::Jump jump);

  std::string root_;
  ProcessTree tree_;
  DeviceMeter meter_;
  Recording recording_;
  Recording::Sample latest_;
  Recording::Census census_;
  std::map<int, ProcessSize> first_seen_;
  int64_t highest_counted_ = 0;
  bool maps_driver_ = false;
  double moving_since_ = -1;
  double next_census_ = -1;
  double next_device_read_ = 0;
  int samples_in_one_ = 1;
  int samples_in_last_ = 0;
};

// `status` is the command's exit status, if we ran it.
Report explain_recording(const std::string& title, const Recording& recording,
                         std::optional<int> status);

}  // namespace tare::report
