// Attention for every type and layout. See attention_plain.cu.
#include <algorithm>

#include "cuda/ops/families.h"
#include "cuda/ops/sweep.h"
#include "graph/ops/attention.h"

namespace tare::cuda {
namespace {

constexpr int kQueries = 4;  // of a warp
constexpr int kAttentionThreads = 128;

Dim warps_of(const Shape& y) { return y[0] * y[1] * ceil_div(y[2], kQueries); }

Kernel attention_kernel(const Problem& problem) {
  const Shape& y = problem.outputs[0].shape;
  const bool masked = problem.inputs.size() == 4;
  const int64_t columns = std::clamp<int64_t>(ceil_div(y[3].at_max(), kWarpThreads), 1, 4);
  KernelSource source("attention_plain.cu", problem);
  source.constant("kQueries", kQueries);
  source.constant("kColumns", columns);
  source.constant("kRun", whole_run(problem.inputs[0].shape[3], 4));
  source.real("kScale", problem.op->as<ops::Attention>()->scale);
  source.flag("kMasked", masked);
  source.tensor("q", 0);
  source.tensor("k", 1);
  source.tensor("v", 2);
  source.tensor("mask", masked ? 3 : 0);
  source.epilogue();
  return source.finish({.grid = {ceil_div(warps_of(y), kAttentionThreads / kWarpThreads),
                                 ceil_div(y[3], columns * kWarpThreads), 1},
                        .threads = kAttentionThreads});
}

}  // namespace

void offer_plain_attention(const Problem& problem, const Target& target, Offers& offers) {
  if (problem.op->as<ops::Attention>() == nullptr) return;
  const Dim threads = warps_of(problem.outputs[0].shape) * kWarpThreads;
  const double instructions =
      2 * problem.flops() / static_cast<double>(std::max<int64_t>(threads.at_usual(), 1));
  offers.push_back({{.name = "plain.attention/warps",
                     .seconds = sweep_seconds(problem, target, threads, instructions),
                     .may_overwrite = operand_views(problem)},
                    attention_kernel});
}

}  // namespace tare::cuda
