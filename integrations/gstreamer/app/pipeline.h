// Each source and each sink is a pipeline of its own, so that one can fail while the rest go on.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>

#include "gstreamer/support.h"

namespace tare::gstreamer {

using Clock = std::chrono::steady_clock;

// Wakes the application's thread from GStreamer's.
class Doorbell {
 public:
  void ring();
  void wait_until(Clock::time_point latest);  // or not at all, if it has rung since the last wait

 private:
  std::mutex mutex_;
  std::condition_variable rung_;
  bool has_rung_ = false;
};

class Pipeline {
 public:
  // A user's text does not belong in the description, but in a property of a named element.
  Pipeline(const std::string& description, Doorbell* doorbell);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  GstElement* whole() const { return pipeline_.get(); }
  GstElement* element(const char* name) const;  // it lives as long as the pipeline

  bool play();  // gives whether it is live
  // Fails if the pipeline has.
  bool has_ended(std::chrono::milliseconds wait = {});

 private:
  Owned<GstElement> pipeline_;
  Owned<GstBus> bus_;
};

bool has_element(const char* factory);

}  // namespace tare::gstreamer
