// Thresholds a table of boxes on the GPU, so that only the few that pass come back to the host.
#pragma once

#include "vision/decode/parsers.h"

namespace tare::vision {

constexpr int64_t kScoreFilterBytes = 2 * kMiB;  // on the device, and again on the host

class ScoreFilter {
 public:
  virtual ~ScoreFilter() = default;

  // `table` is the whole output, on the device and complete.
  virtual void filter(const void* table, int pictures) = 0;
  // For sifted_parser(), until the next filter(). Nothing if there were more than it has room for.
  virtual std::optional<Output> rows(int64_t picture) const = 0;
};

bool can_sift(const BoxParser& parser, const Output& table, int batch);

// `kernel` is score_filter.cu, compiled. An engine must have opened the device.
std::unique_ptr<ScoreFilter> make_score_filter(const BoxParser& parser, const Output& table,
                                               int batch, float least_score,
                                               const std::string& kernel, int device);

}  // namespace tare::vision
