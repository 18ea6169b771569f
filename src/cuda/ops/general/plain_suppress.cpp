// Non-maximum suppression. See suppress.cu.
#include <algorithm>

#include "cuda/ops/families.h"
#include "cuda/ops/sweep.h"
#include "graph/ops/suppress.h"

namespace tare::cuda {
namespace {

Kernel suppress_kernel(const Problem& problem) {
  const auto& suppress = *problem.op->as<ops::Suppress>();
  const Shape& y = problem.outputs[0].shape;
  KernelSource source("suppress.cu", problem);
  source.real("kOverlap", suppress.overlap);
  source.real("kThreshold", suppress.threshold);
  source.tensor("boxes", 0);
  source.tensor("scores", 1);
  source.pointer("alive", problem.scratch_view(), "u8");
  source.epilogue();
  return source.finish({.grid = {y[0] * y[1], 1, 1}, .threads = kSweepThreads});
}

}  // namespace

void offer_suppress(const Problem& problem, const Target& target, Offers& offers) {
  if (problem.op->as<ops::Suppress>() == nullptr) return;
  constexpr int64_t kUsualKept = 20;
  const Shape& y = problem.outputs[0].shape;
  const Shape& scores = problem.inputs[1].shape;
  const int64_t instructions = std::min(y[2].at_usual(), kUsualKept) *
                               (100 + 20 * ceil_div(scores[2].at_usual(), kSweepThreads));
  offers.push_back({{.name = "plain.suppress/direct",
                     .seconds = sweep_seconds(problem, target, y[0] * y[1] * kSweepThreads,
                                              static_cast<double>(instructions)),
                     .scratch_bytes = std::max<int64_t>(element_count(scores).at_max(), 1)},
                    suppress_kernel});
}

}  // namespace tare::cuda
