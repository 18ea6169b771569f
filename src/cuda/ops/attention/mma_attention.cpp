// Attention on mma.sync, by mma_attention.cu.
#include <algorithm>

#include "cuda/ops/attention/attention.h"
#include "cuda/ops/families.h"
#include "graph/ops/attention.h"

namespace tare::cuda {
namespace {

struct WarpTiling {
  int warps;
  int tiles;  // of 16 queries, for each warp
  int keys;
  int columns = 0;
  int parts = 1;   // of a split float32
  int stages = 2;  // two take cp.async

  int queries() const { return 16 * warps * tiles; }
  int registers(const AttentionSizes& s) const {
    const int mask = !s.masked ? 0 : s.mask_has_rows ? tiles * keys / 2 : keys / 4;
    return 56 + (stages == 1 ? 32 * parts : 0) + (parts - 1) * 32 * (tiles - 1) + mask +
           tiles * (keys + columns) / 2;
  }
  int shared_bytes(const AttentionSizes& s) const {
    const int key_pitch = static_cast<int>(2 * parts * round_up(s.key_features, 16) + 16);
    return queries() * key_pitch + stages * keys * (key_pitch + 2 * parts * columns + 16);
  }
  int resident(const AttentionSizes& s, const Gpu& gpu) const {
    const auto by_memory = static_cast<int>(gpu.shared_per_block / shared_bytes(s));
    return std::min({65536 / (32 * warps * registers(s)), by_memory, 16 / warps});
  }
};

Cost warp_cost(const Problem& problem, const WarpTiling& t, const Target& target) {
  const AttentionSizes s = AttentionSizes::of(problem);
  const int64_t tiles = attention_tiles(problem, t.queries(), t.columns).at_usual();
  const int64_t blocks = ceil_div(tiles, target.gpu.multiprocessors);
  const auto waves = static_cast<double>(ceil_div(blocks, t.resident(s, target.gpu)));
  const auto keys = static_cast<double>(round_up(s.keys, t.keys));
  const auto features = static_cast<double>(round_up(s.key_features, 16) + t.columns);
  // For one of a multiprocessor's four schedulers, in units of an H100's.
  const double slowness = 990e12 / 132 / (target.fp16_flops / target.gpu.multiprocessors);
  const double rows = static_cast<double>(ceil_div(blocks * t.warps, 4)) * t.tiles * keys;
  const double loaded = 2 * t.parts * keys * features * static_cast<double>(tiles);
  return {
      {{"launch, ns", Lane::kSerial, 1, 1e9 * launch_seconds(target)},
       {"waves", Lane::kSerial, 900, waves},
       {"multiplies", Lane::kMultiply, 0.027, rows * features * slowness * (2 * t.parts - 1)},
       {"operands", Lane::kMultiply, 0.008, rows * features * t.parts / t.tiles},
       {"scores", Lane::kMultiply, 2.2, rows},
       {"masks", Lane::kMultiply, 1.0, when(s.masked, rows * (s.mask_has_rows ? 2 : 1))},
       {"a lone warp's scores", Lane::kLatency, 0.07, waves * t.tiles * keys * features * t.parts},
       {"turns", Lane::kLatency, 200, waves * keys / t.keys},
       {"exposed loads", Lane::kLatency, 900, when(t.stages == 1, waves * keys / t.keys)},
       {"loads, ns", Lane::kLoad, 1, 1e9 * loaded / (1.7 * target.memory_bandwidth)},
       {"memory, ns", Lane::kMemory, 1, 1e9 * memory_seconds(target, problem.bytes())}}};
}

}  // namespace

void offer_mma_attention(const Problem& problem, const Target& target, Offers& offers) {
  if (problem.op->as<ops::Attention>() == nullptr) return;
  const std::optional<Multiplier> multiplier = attention_multiplier(problem.arithmetic, target.gpu);
  if (!multiplier)
    return decline(offers, "mma.attention", why_no_atom(problem.arithmetic, kLeastSplitDepth));
  if (const std::string reason = why_no_fragments(problem, multiplier->a()); !reason.empty()) {
    return decline(offers, "mma.attention", reason);
  }
  const AttentionSizes sizes = AttentionSizes::of(problem);
  const size_t before = offers.size();
  for (WarpTiling t :
       {WarpTiling{2, 1, 64}, {4, 1, 64}, {8, 1, 64}, {4, 2, 64}, {4, 1, 32}, {2, 1, 16}}) {
    t.parts = multiplier->splits ? 2 : 1;
    t.keys = std::max(t.keys / t.parts, 16);
    t.stages = multiplier->splits || target.gpu.sm < 80 ? 1 : 2;
    t.columns = column_share(sizes, t.stages == 1 ? 128 : 256, 16);
    if (t.registers(sizes) > 248 || t.resident(sizes, target.gpu) < 1) continue;
    if (t.keys < 64 / t.parts && offers.size() > before)
      break;  // only for heads too wide for the others
    const Cost cost = warp_cost(problem, t, target);
    const Launch launch = spread_evenly({{attention_tiles(problem, t.queries(), t.columns), 1, 1},
                                         32 * t.warps,
                                         t.shared_bytes(sizes),
                                         t.resident(sizes, target.gpu)},
                                        cost.seconds(), target.gpu);
    offers.push_back({{.name = fmt::format("mma.attention/{}{}x{}{}", multiplier->label(),
                                           t.queries(), t.keys, t.tiles > 1 ? "-paired" : ""),
                       .seconds = cost.seconds(),
                       .may_overwrite = operand_views(problem)},
                      [t, launch, multiplier](const Problem& chosen) {
                        KernelSource source("mma_attention.cu", chosen);
                        declare_fragments(source, chosen, t.keys, t.columns);
                        multiplier->declare(source);
                        source.constant("kTiles", t.tiles);
                        source.flag("kAsync", t.stages == 2);
                        return source.finish(launch);
                      },
                      cost});
  }
  if (offers.size() == before) decline(offers, "mma.attention", "a head outgrows shared memory");
}

}  // namespace tare::cuda
