// Top-k of long lines of floats, by select.cu.
#include <algorithm>
#include <bit>

#include "cuda/ops/families.h"
#include "cuda/ops/sweep.h"
#include "graph/ops/top_k.h"

namespace tare::cuda {
namespace {

constexpr int64_t kBlockful = 12288;  // candidates of a block, whose counts must fit 15 bits
constexpr int64_t kMostSelected = kBlockful / 3;
constexpr int kCandidateBytes = 8;

// The numbers of candidates in each launch.
Dims selection_rounds(int64_t length, int64_t k) {
  Dims rounds = {length};
  while (rounds.back() > kBlockful) rounds.push_back(ceil_div(rounds.back(), kBlockful) * k);
  return rounds;
}

int64_t listed_before(const Dims& rounds, size_t round) {
  int64_t count = 0;
  for (size_t i = 1; i < round; ++i) count += rounds[i];
  return count;
}

Kernel selection_kernel(const Problem& problem, const Sweep& lines, const Dims& rounds,
                        size_t round) {
  const auto& top = *problem.op->as<ops::TopK>();
  const int64_t candidates = std::min(rounds[round], kBlockful);
  const auto threads = std::bit_ceil<uint64_t>(std::clamp<int64_t>(candidates / 8, 32, 512));
  KernelSource source("select.cu", problem);
  lines.declare(source);
  source.tensor("x", 0);
  source.tensor("positions", problem.output_view(1));
  source.epilogue();
  source.constant("kLineAxis", top.axis);
  source.flag("kLargest", top.largest);
  source.flag("kFirst", round == 0);
  source.flag("kLast", round + 1 == rounds.size());
  source.constant("kHeld", ceil_div(candidates, static_cast<int64_t>(threads)));
  source.constant("kMost", top.k.highest());
  source.constant("kCandidates", rounds[round]);
  source.constant("kReadAt", listed_before(rounds, round));
  source.constant("kWriteAt", listed_before(rounds, round + 1));
  if (rounds.size() > 1) {
    source.declare("#define LISTED");
    source.constant("kListed", listed_before(rounds, rounds.size()));
    source.pointer("scratch", problem.scratch_view(), "u64");
  }
  return source.finish(
      {{lines.count(), ceil_div(rounds[round], kBlockful), 1}, static_cast<int>(threads)});
}

}  // namespace

void offer_select(const Problem& problem, const Target& target, Offers& offers) {
  const auto* top = problem.op->as<ops::TopK>();
  if (top == nullptr || wide(problem.inputs[0].type) != DataType::kFloat32) return;
  const int64_t k = top->k.highest();
  const int64_t length = problem.inputs[0].shape[top->axis].highest();
  if (k < 1 || k > kMostSelected || length < 64 || length > 65535 * kBlockful) return;
  Sweep lines = sweep_of(problem.inputs[0]);
  lines.shape[top->axis] = 1;
  const Dims rounds = selection_rounds(length, k);

  double seconds = memory_seconds(target, problem.bytes());
  for (const int64_t candidates : rounds) {
    const auto instructions = static_cast<double>(lines.count().at_usual() * candidates * 150);
    seconds += launch_seconds(target) + 4e-6 + instructions / (target.fp32_flops / 4);
  }
  offers.push_back({{.name = "plain.top_k/select",
                     .seconds = seconds + 2e-11 * static_cast<double>(k * k),
                     .scratch_bytes = lines.count().at_max() *
                                      listed_before(rounds, rounds.size()) * kCandidateBytes,
                     .may_overwrite = operand_views(problem)},
                    [lines, rounds](const Problem& chosen) {
                      Kernels kernels = selection_kernel(chosen, lines, rounds, 0);
                      for (size_t round = 1; round < rounds.size(); ++round) {
                        kernels.push_back(selection_kernel(chosen, lines, rounds, round));
                      }
                      return kernels;
                    }});
}

}  // namespace tare::cuda
