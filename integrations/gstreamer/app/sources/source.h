// One [sourceN]: its decoded frames, until it ends or fails.
#pragma once

#include "gstreamer/app/sources/gate.h"

namespace tare::gstreamer {

struct SourceFrame {
  Owned<GstSample> sample;
  GstVideoInfo info = {};
  int source = 0;
  int64_t number = 0;
  // Its place in its file, or since its camera was first reached. This never goes back.
  GstClockTime time = 0;
  GstClockTime elapsed = 0;   // since the source's first frame
  GstClockTime duration = 0;  // with that of the frames that are dropped after it
  bool follows_cut = false;   // the file has started again, or the connection has
};

// Nothing here fails: trouble is warned of, and ends this source alone.
class Source {
 public:
  // It goes as far as its header.
  Source(SourceConfig config, bool loops, int threads, Event& event, vision::Warn warn);
  ~Source() { stop_pipeline(); }

  // Whether it has its header, or has failed to get it.
  bool poll_header();
  // A camera is let go until start(), since its frames would pile up meanwhile.
  void pause();
  Demand demand(Decoding decoding) const { return gate_.demand(decoding); }
  std::optional<Size> frame_size() const { return gate_.frame_size(); }
  void start(int64_t share, SpareMemory& spare);

  // Takes a frame from the pipeline if there is one, and none is waiting already.
  void poll();
  const SourceFrame* waiting() const { return waiting_ ? &*waiting_ : nullptr; }
  SourceFrame take();

  const SourceConfig& config() const { return config_; }
  // Those that it reads, or that a pipeline of the user's names.
  const std::vector<std::string>& files() const { return files_; }
  bool is_over() const { return !pipeline_ && !reopen_at_ && !waiting_; }
  bool is_live() const { return is_live_; }
  int64_t frames() const { return frames_; }  // that have been taken
  const std::string& error() const { return error_; }

 private:
  void open();
  void configure(GstElement* element);
  void link(GstPad* decoded);
  void pull();
  void accept(Owned<GstSample> sample);
  void close(const std::string& error);
  void stop_pipeline();
  bool reconnects() const;

  SourceConfig config_;
  bool loops_;
  int threads_;
  Event& event_;
  vision::Warn warn_;
  std::vector<std::string> files_;

  Gate gate_;
  std::optional<Pipeline> pipeline_;
  GstElement* converter_ = nullptr;
  GstElement* sink_ = nullptr;
  std::optional<SourceFrame> waiting_;
  bool is_live_ = false;
  int64_t decoded_ = 0;
  int64_t decoded_before_loop_ = 0;
  int64_t frames_ = 0;
  Clock::time_point last_heard_;
  std::optional<Clock::time_point> reopen_at_;
  int failed_attempts_ = 0;
  std::string error_;

  // A pipeline's time starts at 0 whenever it is opened or rewound.
  std::optional<Clock::time_point> first_opened_;  // of the one that gave the first frame
  Clock::time_point opened_;
  GstClockTime time_offset_ = 0;
  GstClockTime first_time_ = 0;
  GstClockTime last_time_ = 0;
  GstClockTime next_time_ = 0;  // where the last frame ends
  bool was_cut_ = false;
};

}  // namespace tare::gstreamer
