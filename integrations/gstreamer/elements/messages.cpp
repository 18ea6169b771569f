#include "gstreamer/elements/messages.h"

namespace tare::gstreamer {
namespace {

constexpr int64_t kMostUnreadBytes = 16 * kMiB;
constexpr int64_t kMessageBytes = 512;  // besides its record
constexpr std::chrono::seconds kReadersTime(10);

}  // namespace

bool Messages::make_room(int64_t bytes, const vision::Warn& warn) {
  std::unique_lock lock(backlog_->mutex);
  const auto has_room = [this] { return backlog_->bytes < kMostUnreadBytes; };
  if (has_room() || (!has_no_reader_ && backlog_->shrunk.wait_for(lock, kReadersTime, has_room))) {
    has_no_reader_ = false;
    backlog_->bytes += bytes;
    return true;
  }
  lock.unlock();
  if (!std::exchange(has_no_reader_, true)) {
    warn(
        fmt::format("{} of its messages lie on the bus and none has been read for {} s, so it "
                    "posts no more until one is. If they are not wanted, set post-messages=false.",
                    size_to_text(kMostUnreadBytes), kReadersTime.count()));
  }
  return false;
}

void Messages::post(GstElement* element, int64_t frame, GstClockTime time,
                    const vision::Regions& regions, const vision::Warn& warn) {
  const auto time_ms =
      GST_CLOCK_TIME_IS_VALID(time) ? std::optional<int64_t>(time / GST_MSECOND) : std::nullopt;
  const std::string record = vision::record_of(regions, {{"frame", frame}, {"time_ms", time_ms}});
  const int64_t bytes = kMessageBytes + std::ssize(record);
  if (!make_room(bytes, warn)) return;
  GstMessage* message = gst_message_new_element(
      GST_OBJECT(element),
      gst_structure_new(GST_OBJECT_NAME(gst_element_get_factory(element)), "frame", G_TYPE_INT64,
                        gint64{frame}, "timestamp", G_TYPE_UINT64, time, "json", G_TYPE_STRING,
                        record.c_str(), nullptr));
  using Share = std::pair<std::shared_ptr<Backlog>, int64_t>;
  const auto when_freed = [](void* held, GstMiniObject* /*message*/) {
    const std::unique_ptr<Share> share(static_cast<Share*>(held));
    const std::lock_guard lock(share->first->mutex);
    share->first->bytes -= share->second;
    share->first->shrunk.notify_one();
  };
  gst_mini_object_weak_ref(GST_MINI_OBJECT(message), when_freed, new Share(backlog_, bytes));
  gst_element_post_message(element, message);
}

}  // namespace tare::gstreamer
