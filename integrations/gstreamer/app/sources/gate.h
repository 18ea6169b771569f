// Keeps a source to its share of a budget. A stream's header says what its frames will take, and
// passes here before any of them is decoded.
#pragma once

#include <map>

#include "gstreamer/app/config/config.h"
#include "gstreamer/app/pipeline.h"
#include "gstreamer/app/sources/header.h"

namespace tare::gstreamer {

// What a budget has left once all have their shares. Any thread may use it.
class SpareMemory {
 public:
  void limit_to(int64_t bytes);  // otherwise it has no end
  bool take(int64_t bytes);      // all or nothing; negative to give back
  int64_t left() const;
  int64_t most_taken() const;

 private:
  mutable std::mutex mutex_;
  int64_t limit_ = INT64_MAX / 2;
  int64_t taken_ = 0;
  int64_t most_taken_ = 0;
};

// What a source asks for.
struct Demand {
  std::string text;  // "1920x1080 H.264 with 4 reference frames"
  int64_t bytes = 0;
  double rate = 0;          // frames a second; 0: not known
  bool is_on_gpu = false;   // its frames are, in a context of GStreamer's own
  bool is_assumed = false;  // for lack of a header
};

// How the streams of a machine are decoded.
struct Decoding {
  int threads = 1;
  bool in_hardware = false;  // whatever decoder this machine has for them
};

class Gate {
 public:
  // The config and the event must outlive it. The event is signalled when there is news.
  Gate(const SourceConfig& config, Event& event) : config_(config), event_(event) {}

  // For each new pipeline: reset() it, show it every element, and the pad by which raw frames
  // leave.
  void reset();
  void watch(GstElement* element);
  void watch_exit(GstPad* pad);
  void close();  // lets go of the stream's threads, so that the pipeline can be stopped

  bool has_header() const;
  std::optional<Size> frame_size() const;
  // With none, that of a usual camera.
  Demand demand(Decoding decoding) const;

  // Until then the stream waits at its first frame.
  void admit(int threads, int64_t share, SpareMemory& spare);
  void give_back();             // its share, once it has ended
  std::string refusal() const;  // why the stream was stopped, if it has been

 private:
  enum class Decoder : uint8_t { kLibav, kHardware, kOther };

  GstPadProbeReturn on_decoder(GstPad* pad, GstPadProbeInfo* info);
  GstPadProbeReturn on_exit(GstPadProbeInfo* info);
  GstPadProbeReturn pass(std::unique_lock<std::mutex>& lock, bool is_known);
  Demand reckon(Decoding decoding) const;
  int64_t decoder_bytes(StreamHeader header, Decoding decoding) const;
  int64_t transport_bytes() const;

  const SourceConfig& config_;
  Event& event_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;

  std::map<GstPad*, StreamHeader> headers_;  // by the pads of their decoders
  std::optional<GstVideoInfo> raw_;          // of the frames that leave
  bool is_converted_ = false;                // they are in no format that a Frame can have
  bool has_other_codec_ = false;             // whose headers are not read
  bool uses_cuda_ = false;
  Decoder decoder_ = Decoder::kLibav;
  int64_t queue_bytes_ = 0;  // that the pipeline's own queues may come to hold
  int64_t index_bytes_ = 0;  // of a container's table of frames
  double rate_ = 0;
  bool has_header_ = false;
  bool must_reckon_ = false;  // something above has changed
  bool is_closed_ = false;

  SpareMemory* spare_ = nullptr;  // once it is admitted
  int threads_ = 1;
  int64_t share_ = 0;
  std::string refusal_;
};

}  // namespace tare::gstreamer
