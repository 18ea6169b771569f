// The inputs that a network is calibrated on, a batch at a time.
#pragma once

#include <memory>
#include <optional>

#include "graph/graph.h"
#include "tare/calibration.h"

namespace tare::quantise {

using Batch = std::vector<Array>;  // one for each input

class Samples {
 public:
  virtual ~Samples() = default;
  virtual std::optional<Batch> next() = 0;
  virtual size_t total() const { return 0; }  // 0 where it is not known
};

inline bool has_samples(const Calibration& calibration) {
  return !calibration.path.empty() || calibration.next_batch;
}

// Whether it is a folder, or by its extension a picture or a tensor file.
bool names_samples(const std::string& path);

// Both arguments must outlive the result.
std::unique_ptr<Samples> open_samples(const Graph& graph, const Calibration& calibration);

}  // namespace tare::quantise
