// Fitting one lowered graph into limits on memory, by placing its arena and streaming its weights.
#pragma once

#include <limits>
#include <optional>

#include "plan/lower/backend.h"
#include "plan/memory/streaming.h"

namespace tare::plan {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max() / 4;

struct Limits {
  int64_t peak = kUnlimited;  // as Ledger::peak() has it
  // For engines that share a budget.
  int64_t arena = kUnlimited;
  int64_t resident = kUnlimited;  // weights
};

// Tells Ledger::peak() for a lowered program, were its arena, weights and fetches otherwise. It
// allows for calls and code, which come only when a plan is final.
class Meter {
 public:
  Meter(const Program& program, const Backend& backend);

  int64_t peak(int64_t arena, int64_t resident, int64_t fetches = 0) const;
  int64_t bytes_per_step() const;
  int64_t steps() const { return steps_; }
  // The most resident weights that keep the peak within `limit`; negative if none do.
  int64_t room_for_weights(int64_t limit, int64_t arena, int64_t fetches) const;

 private:
  Program shell_;  // with no steps or buffers
  int64_t steps_;
  int64_t step_details_ = 0;  // host bytes for each step, beyond those of an empty one
  int64_t code_ = 0;
};

struct Fit {
  Streaming streaming;
  Placement placement;
  int64_t resident_bytes = 0;
  int64_t peak = 0;

  bool is_within(const Limits& limits) const {
    return peak <= limits.peak && placement.bytes <= limits.arena &&
           resident_bytes <= limits.resident;
  }
};

class Fitter {
 public:
  Fitter(const Program& program, const Backend& backend);

  const Meter& meter() const { return meter_; }
  const Outline& outline() const { return outline_; }

  const Fit& resident();  // with no streaming
  Fit smallest();
  std::optional<Fit> fastest(const Limits& limits);

 private:
  Fit place(Streaming streaming, int64_t enough) const;
  int64_t bytes_to_stream(const Limits& limits, int64_t arena) const;
  std::vector<int64_t> promising_arenas(const Limits& limits) const;
  std::optional<Fit> stream_through(int64_t arena, const Limits& limits) const;

  Outline outline_;
  Meter meter_;
  FetchModel model_;
  std::optional<Fit> resident_;
};

}  // namespace tare::plan
