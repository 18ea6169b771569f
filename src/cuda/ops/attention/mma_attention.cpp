// Attention on tensor cores, by mma_attention.cu.
#include <algorithm>

#include "cuda/ops/families.h"
#include "graph/ops/attention.h"

namespace tare::cuda {
namespace {

constexpr int64_t kMostFeatures = 160;  // the sums take half as many registers
constexpr int kKeys = 64;

bool is_loadable(const Strided& tensor) {
  const Dim& features = tensor.shape[3];
  return tensor.type == DataType::kFloat16 && run_length(tensor, 3) == 8 &&
         features.is_constant() && features.constant() % 8 == 0 &&
         features.constant() <= kMostFeatures;
}

int shared_bytes(const Problem& problem, int warps) {
  const Dim features = max(problem.inputs[0].shape[3], problem.inputs[2].shape[3]);
  return static_cast<int>((16 * warps + 4 * kKeys) * (2 * round_up(features.constant(), 16) + 16));
}

Dim count_blocks(const Problem& problem, int warps) {
  const Shape& shape = problem.outputs[0].shape;
  return shape[0] * shape[1] * ceil_div(shape[2], 16 * warps);
}

Kernel make_kernel(const Problem& problem, int warps) {
  KernelSource source("mma_attention.cu", problem);
  source.tensor("q", 0);
  source.tensor("k", 1);
  source.tensor("v", 2);
  if (problem.inputs.size() > 3) {
    source.declare("#define MASKED");
    source.tensor("mask", 3);
  }
  source.epilogue();
  source.constant("kKeyFeatures", problem.inputs[1].shape[3].constant());
  source.constant("kValueFeatures", problem.inputs[2].shape[3].constant());
  source.real("kScale", problem.op->as<ops::Attention>()->scale);
  const bool narrow = problem.inputs[2].shape[3].constant() <= 64 && problem.inputs.size() == 3;
  return source.finish({{count_blocks(problem, warps), 1, 1},
                        32 * warps,
                        shared_bytes(problem, warps),
                        narrow && warps >= 4 ? 16 / warps : 1});
}

double estimate_seconds(const Problem& problem, int warps, const Target& target) {
  const double rounds = ceil_div(problem.inputs[1].shape[2].at_usual(), kKeys);
  const double features = (problem.inputs[1].shape[3] + problem.inputs[2].shape[3]).constant();
  const double blocks =
      ceil_div(count_blocks(problem, warps).at_usual(), target.gpu.multiprocessors);
  // Seconds of one multiprocessor. The softmax leaves the tensor cores about a third of their peak.
  const double multiply = 2.0 * 16 * kKeys * features * rounds * target.gpu.multiprocessors /
                          (0.35 * target.fp16_flops);
  const double load =
      2.0 * kKeys * features * rounds * target.gpu.multiprocessors / (2 * target.memory_bandwidth);
  return launch_seconds(target) + std::max(blocks * warps, 6.0) * multiply +
         (blocks + 1.0 / warps) * load / 2 + memory_seconds(target, problem.bytes()) / 2;
}

}  // namespace

void offer_mma_attention(const Problem& problem, const Target& target, Offers& offers) {
  if (problem.op->as<ops::Attention>() == nullptr) return;
  if (target.gpu.sm < 80) return decline(offers, "mma.attention", "it needs sm_80");
  if (!std::all_of(problem.inputs.begin(), problem.inputs.begin() + 3, is_loadable) ||
      problem.inputs[1].shape[2].lowest() < 1) {
    return decline(
        offers, "mma.attention",
        fmt::format("the heads are not fp16 in multiples of 8, up to {}", kMostFeatures));
  }
  for (const int warps : {2, 4, 8}) {
    if (shared_bytes(problem, warps) > target.gpu.shared_per_block) continue;
    offers.push_back({{.name = fmt::format("mma.attention/{}x{}", 16 * warps, kKeys),
                       .seconds = estimate_seconds(problem, warps, target),
                       .may_overwrite = operand_views(problem)},
                      [warps](const Problem& p) { return make_kernel(p, warps); }});
  }
}

}  // namespace tare::cuda
