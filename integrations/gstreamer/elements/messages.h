// Posts each frame's record on the bus, in a message that is named after the element's factory.
#pragma once

#include <condition_variable>
#include <mutex>

#include "gstreamer/support.h"

namespace tare::gstreamer {

// Unread messages take a limited amount of memory. At the limit the stream waits for their reader.
// Only an application that has stopped reading altogether gets no more, and a warning in their
// place.
class Messages {
 public:
  void post(GstElement* element, int64_t frame, GstClockTime time, const vision::Regions& regions,
            const vision::Warn& warn);

 private:
  // Messages may outlive the element.
  struct Backlog {
    std::mutex mutex;
    std::condition_variable shrunk;
    int64_t bytes = 0;
  };

  bool make_room(int64_t bytes, const vision::Warn& warn);

  std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();
  bool has_no_reader_ = false;
};

}  // namespace tare::gstreamer
