#include "cuda/ops/family.h"

#include <algorithm>
#include <numeric>

#include "cuda/ops/families.h"

namespace tare::cuda {

std::vector<int> operand_views(const Problem& problem) {
  std::vector<int> views(problem.operands.size());
  std::iota(views.begin(), views.end(), problem.operand_view(0));
  return views;
}

Launch spread_evenly(Launch launch, double seconds, const Gpu& gpu) {
  constexpr double kShortestSpread = 4e-6;  // shorter ones gain more by lying beside each other
  constexpr int64_t kLargestShare = 4;
  const int64_t share = ceil_div(launch.grid[0].highest(), gpu.multiprocessors);
  if (starts_early(gpu) && seconds > kShortestSpread && share >= 1 && share <= kLargestShare) {
    const auto bytes = static_cast<int>(gpu.shared_per_multiprocessor / (share + 1));
    launch.shared_bytes = std::max(launch.shared_bytes, bytes);
  }
  return launch;
}

double launch_seconds(const Target& target) {
  if (target.gpu.sm >= 90) return 1.2e-6;  // the next kernel's start overlaps this one
  return target.gpu.shared_ram ? 6e-6 : 2.5e-6;
}

double memory_seconds(const Target& target, double bytes) {
  // About half of L2 holds a step's data, and serves it 1.6 times as fast as memory's peak. Memory
  // sustains 85 % of that peak.
  const double cached = std::min(bytes, 0.5 * static_cast<double>(target.gpu.l2_bytes));
  return (cached / 1.6 + (bytes - cached) / 0.85) / target.memory_bandwidth;
}

}  // namespace tare::cuda
