#include "cuda/ops/cost.h"

#include <array>
#include <cmath>

namespace tare::cuda {

double Cost::seconds() const {
  std::array<double, static_cast<size_t>(Lane::kMemory) + 1> lanes = {};
  for (const Term& term : terms) {
    lanes.at(static_cast<size_t>(term.lane)) += term.count * term.nanoseconds;
  }
  double powers = 0;
  for (size_t lane = 1; lane < lanes.size(); ++lane) powers += std::pow(lanes[lane], kNorm);
  // Whole nanoseconds, so that the last bit of a maths library cannot change a choice.
  return std::round(lanes[0] + std::pow(powers, 1 / kNorm)) / 1e9;
}

}  // namespace tare::cuda
