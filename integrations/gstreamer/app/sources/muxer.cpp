#include "gstreamer/app/sources/muxer.h"

#include <algorithm>

namespace tare::gstreamer {
namespace {

constexpr int kMostDecoderThreads = 4;
constexpr std::chrono::milliseconds kLongestWait(100);  // a signal cannot set the event
constexpr std::chrono::seconds kHeaderTime(5);
constexpr std::chrono::seconds kFileHeaderTime(60);  // only a busy machine keeps that waiting

}  // namespace

int decoder_threads(size_t sources, int cores) {
  return std::clamp(cores / static_cast<int>(sources), 1, kMostDecoderThreads);
}

Muxer::Muxer(const AppConfig& config, int threads, const vision::Warn& warn)
    : config_(config), is_late_(config.sources.size()) {
  for (const SourceConfig& source : config.sources) {
    sources_.emplace_back(source, config.loop, threads, event_, warn);
  }
  read_headers();
}

void Muxer::read_headers() {
  const Clock::time_point begun = Clock::now();
  const auto is_awaited = [&](Source& source) {
    const auto patience = source.config().file.empty() ? kHeaderTime : kFileHeaderTime;
    return !source.poll_header() && Clock::now() < begun + patience;
  };
  while (std::count_if(sources_.begin(), sources_.end(), is_awaited) > 0) {
    event_.wait_until(Clock::now() + kLongestWait);
  }
  for (Source& source : sources_) source.pause();
}

bool Muxer::is_over() const {
  return std::all_of(sources_.begin(), sources_.end(), std::mem_fn(&Source::is_over));
}

bool Muxer::has_camera() const {
  return std::any_of(sources_.begin(), sources_.end(),
                     [](const Source& source) { return source.is_live() && !source.is_over(); });
}

void Muxer::start(std::span<const int64_t> shares, SpareMemory& spare, bool keeps_time,
                  bool is_shown_together) {
  keeps_time_ = keeps_time || (is_shown_together && has_camera());
  is_shown_together_ = is_shown_together;
  started_ = Clock::now();
  for (size_t i = 0; i < sources_.size(); ++i) sources_[i].start(shares[i], spare);
}

GstClockTime Muxer::elapsed() const {
  return std::chrono::nanoseconds(Clock::now() - started_).count();
}

// Waits for a frame, and then for as long as the config allows for the other sources' frames.
std::vector<SourceFrame> Muxer::gather() {
  for (Source& source : sources_) source.poll();
  const Clock::time_point now = Clock::now();
  Clock::time_point wake = now + kLongestWait;
  const bool files_keep_step = is_shown_together_ && !has_camera();
  bool lacks_file = false;
  bool is_complete = true;
  std::vector<Source*> ready;
  for (Source& source : sources_) {
    if (const SourceFrame* frame = source.waiting()) {
      const Clock::time_point due = started_ + std::chrono::nanoseconds(frame->elapsed);
      if (keeps_time_ && !source.is_live() && due > now) {
        wake = std::min(wake, due);
      } else {
        ready.push_back(&source);
      }
    } else if (!source.is_over()) {
      lacks_file |= files_keep_step && !source.config().file.empty();
      is_complete &= is_late_[source.config().id];
    }
  }
  if (!ready.empty() && !lacks_file) {
    if (!deadline_) deadline_ = now + std::chrono::microseconds(config_.batch_timeout_us);
    if (is_complete || now >= *deadline_) return take(ready);
    wake = std::min(wake, *deadline_);
  }
  if (!is_over()) event_.wait_until(wake);
  return {};
}

std::vector<SourceFrame> Muxer::take(const std::vector<Source*>& ready) {
  deadline_.reset();
  for (const Source& source : sources_) is_late_[source.config().id] = source.waiting() == nullptr;
  const auto keeps_step = [&](const Source* source) {
    return (is_shown_together_ || keeps_time_) && !source->is_live();
  };
  GstClockTime earliest = GST_CLOCK_TIME_NONE;
  GstClockTime shortest = GST_CLOCK_TIME_NONE;
  for (const Source* source : ready) {
    if (!keeps_step(source)) continue;
    earliest = std::min(earliest, source->waiting()->elapsed);
    shortest = std::min(shortest, source->waiting()->duration);
  }
  std::vector<SourceFrame> batch;
  for (Source* source : ready) {
    if (keeps_step(source) && source->waiting()->elapsed > earliest + shortest / 2) continue;
    batch.push_back(source->take());
  }
  return batch;
}

}  // namespace tare::gstreamer
