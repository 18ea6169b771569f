// Attention for every type and layout, by plain_attention.cu, and for few queries by
// few_queries.cu.
#include <algorithm>
#include <bit>
#include <cmath>

#include "cuda/ops/attention/attention.h"
#include "cuda/ops/families.h"
#include "cuda/ops/sweep.h"
#include "graph/ops/attention.h"

namespace tare::cuda {
namespace {

void offer_tiled(const Problem& problem, const Target& target, Offers& offers) {
  const AttentionSizes s = AttentionSizes::of(problem);
  const int slab = std::max(s.key_features, s.value_features) <= 32 ? 32 : 64;
  const int columns = column_share(s, 128, slab);
  const Dim tiles = attention_tiles(problem, 64, columns);
  const auto blocks = static_cast<double>(ceil_div(tiles.at_usual(), target.gpu.multiprocessors));
  const auto work = static_cast<double>(128 * round_up(s.keys, 64) *
                                        (round_up(s.key_features, slab) + columns + 20));
  // A block alone on a multiprocessor runs at half the speed of one among others.
  const double seconds =
      (blocks + 1) * work * target.gpu.multiprocessors / (0.55 * target.fp32_flops);
  offers.push_back({{.name = "plain.attention/64x64",
                     .seconds = launch_seconds(target) +
                                std::hypot(seconds, memory_seconds(target, problem.bytes())),
                     .may_overwrite = operand_views(problem)},
                    [=](const Problem& chosen) {
                      KernelSource source("plain_attention.cu", chosen);
                      declare_attention(source, chosen);
                      source.flag("kNarrow", slab == 32);
                      source.constant("kColumns", columns);
                      source.constant("kKeyRun", whole_run(chosen.inputs[1].shape[3], 4));
                      source.constant("kValueRun", whole_run(chosen.inputs[2].shape[3], 4));
                      return source.finish({.grid = {tiles, 1, 1}, .threads = 128});
                    }});
}

struct KeyTeams {
  int run;
  int lanes;
  int parts = 1;

  Dim queries(const Problem& problem) const { return attention_tiles(problem, 1, lanes * run); }
  Kernel kernel(const Problem& problem, bool joining) const {
    KernelSource source("few_queries.cu", problem);
    declare_attention(source, problem);
    source.constant("kRun", run);
    source.constant("kLanes", lanes);
    source.constant("kParts", parts);
    if (parts > 1) {
      source.declare(joining ? "#define PARTED\n#define JOINING" : "#define PARTED");
      source.pointer("scratch", problem.scratch_view(), "float");
    }
    return source.finish(
        {{queries(problem), joining ? 1 : parts, 1}, joining ? 128 : kSweepThreads});
  }
};

void offer_few_queries(const Problem& problem, const Target& target, Offers& offers) {
  constexpr int64_t kMostScratch = 1 << 20;
  const AttentionSizes s = AttentionSizes::of(problem);
  const int run = whole_run(problem.inputs[1].shape[3], whole_run(problem.inputs[2].shape[3], 8));
  const int64_t lanes = ceil_div(std::max(s.key_features, s.value_features), run);
  if (s.queries > 16 || lanes > kWarpThreads || s.value_features == 0) return;

  KeyTeams teams = {run, static_cast<int>(std::bit_ceil<uint64_t>(lanes))};
  const int64_t in_turn = 4 * kSweepThreads / teams.lanes;
  const int64_t queries = std::max<int64_t>(s.heads * s.queries, 1);
  const int64_t states = teams.queries(problem).at_max() * 4 * (teams.lanes * run + 2);
  const int64_t most_parts =
      std::min({2 * target.gpu.multiprocessors / queries, ceil_div(s.keys, in_turn),
                kMostScratch / std::max<int64_t>(states, 1)});
  const auto offer = [&](int64_t parts) {
    teams.parts = static_cast<int>(parts);
    const auto turns = static_cast<double>(ceil_div(s.keys, in_turn * parts));
    const auto blocks = static_cast<double>(ceil_div(queries * parts, target.gpu.multiprocessors));
    const double issue = blocks * (turns * (24 * run + 130) + 300) * kSweepThreads *
                         target.gpu.multiprocessors / (target.fp32_flops / 3);
    const double seconds =
        std::hypot(0.7e-6 * turns, issue, memory_seconds(target, problem.bytes()));
    offers.push_back({{.name = parts > 1 ? "plain.attention/split" : "plain.attention/few",
                       .seconds = launch_seconds(target) * (parts > 1 ? 2.5 : 1.2) + seconds,
                       .scratch_bytes = parts > 1 ? parts * states : 0,
                       .may_overwrite = operand_views(problem)},
                      [teams](const Problem& chosen) {
                        Kernels kernels = teams.kernel(chosen, false);
                        if (teams.parts > 1) kernels.push_back(teams.kernel(chosen, true));
                        return kernels;
                      }});
  };
  offer(1);
  if (most_parts > 1) offer(most_parts);
}

}  // namespace

void offer_plain_attention(const Problem& problem, const Target& target, Offers& offers) {
  if (problem.op->as<ops::Attention>() == nullptr) return;
  offer_tiled(problem, target, offers);
  offer_few_queries(problem, target, offers);
}

}  // namespace tare::cuda
