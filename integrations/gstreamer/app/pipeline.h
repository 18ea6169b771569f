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
class Event {
 public:
  void signal();
  void wait_until(
      Clock::time_point latest);  // or not at all, if it was signalled since the last wait

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_set_ = false;
};

class Pipeline {
 public:
  // A user's text does not belong in the description, but in a property of a named element.
  Pipeline(const std::string& description, Event* event);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  GstElement* whole() const { return pipeline_.get(); }
  GstElement* element(const char* name) const;  // it lives as long as the pipeline

  // Calls `visit` for each element that it has, and from any thread for each that it later gains.
  void watch_elements(std::function<void(GstElement*)> visit);

  bool play();  // gives whether it is live
  // Fails if the pipeline has.
  bool has_ended(std::chrono::milliseconds wait = {});

 private:
  std::function<void(GstElement*)> visit_;
  Owned<GstElement> pipeline_;
  Owned<GstBus> bus_;
};

// With any user and password in a URI struck out.
std::string without_passwords(std::string_view text);

bool has_element(const char* factory);
bool is_jetson();
// The element that converts to and from NVIDIA's NVMM memory here, or null.
const char* nvmm_converter();

}  // namespace tare::gstreamer
