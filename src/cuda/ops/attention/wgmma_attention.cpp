// Attention on Hopper's wgmma and TMA, by wgmma_attention.cu.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cuda/ops/attention/attention.h"
#include "cuda/ops/families.h"
#include "graph/ops/attention.h"

namespace tare::cuda {
namespace {

struct GroupTiling {
  int consumers;
  int keys;
  int chunk = 64;
  int columns = 0;
  int stages = 0;
  int resident = 0;  // blocks on a multiprocessor

  int registers(const AttentionSizes& s) const {
    const int mask = !s.masked ? 0 : keys / (s.mask_has_rows ? 2 : 4);
    return 38 + mask + keys * 3 / 4 + columns / 2;
  }
  int shared_bytes(const AttentionSizes& s) const {
    const auto features = static_cast<int>(round_up(s.key_features, chunk));
    return 64 * consumers * (2 * features + 2 * chunk + 16) +
           stages * (2 * keys * (features + columns) + 32) + 16;
  }
  Dim tiles(const Problem& problem) const {
    return attention_tiles(problem, 64 * consumers, columns);
  }

  // As many blocks as registers allow, with two stages, and then as many stages as fit.
  bool fit(const AttentionSizes& s, const Gpu& gpu) {
    constexpr int kReservedBytes = 1024;  // for each block
    const auto most_stages = static_cast<int>(std::clamp<int64_t>(ceil_div(s.keys, keys), 2, 4));
    for (resident = 3; resident > 0; --resident) {
      const int warps = resident * (4 * consumers + 1);
      const auto allowed = std::min<int64_t>(255, 512 / ceil_div(warps, 4) / 8 * 8);
      for (stages = most_stages; stages >= 2 && registers(s) <= allowed; --stages) {
        const int64_t bytes = resident * (shared_bytes(s) + kReservedBytes);
        if (bytes <= gpu.shared_per_block + kReservedBytes) return true;
      }
    }
    return false;
  }
};

// multiply_keys() with both operands in shared memory, and multiply_values() with the left one in
// registers and the right one transposed.
std::string attention_multiplies(const GroupTiling& t) {
  const auto instruction = [](int columns, std::string_view operands, std::string_view inputs) {
    std::vector<std::string> names, sums;
    for (int i = 0; i < columns / 2; ++i) {
      names.push_back(fmt::format("%{}", i));
      sums.push_back(fmt::format("\"+f\"(d[{}])", i));
    }
    const int n = columns / 2;
    return fmt::format(
        "asm volatile(\"wgmma.mma_async.sync.aligned.m64n{}k16.f32.f16.f16 {{{}}}, {};\" : {} : "
        "{});",
        columns, fmt::join(names, ", "),
        fmt::format(fmt::runtime(operands), n, n + 1, n + 2, n + 3, n + 4), fmt::join(sums, ", "),
        inputs);
  };
  return fmt::format(
      "template <int kAdds> INLINE void multiply_keys(float* d, u64 a, u64 b) {{ {} }}\n"
      "INLINE void multiply_values(float* d, const u32* a, u64 b) {{ {} }}",
      instruction(t.keys, "%{}, %{}, %{}, 1, 1, 0, 0", R"("l"(a), "l"(b), "n"(kAdds))"),
      instruction(t.chunk, "{{%{}, %{}, %{}, %{}}}, %{}, 1, 1, 1, 1",
                  R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))"));
}

TensorMapRecipe head_map(const Problem& problem, int view, int chunk, int rows) {
  const Strided& tensor = problem.inputs[view];
  TensorMapRecipe map = {.view = view,
                         .sizes = {tensor.shape[3]},
                         .box = {chunk, rows, 1, 1, 1},
                         .steps = std::vector(5, 1),
                         .swizzle_bytes = 2 * chunk};
  for (const int axis : {2, 1, 0, -1}) {
    const bool varies = axis >= 0 && run_length(tensor, axis) != 0;
    map.sizes.push_back(varies ? tensor.shape[axis] : 1);
    map.strides.push_back(varies ? 2 * tensor.strides[axis] : 16);
  }
  return map;
}

bool has_maps(const Problem& problem) {
  return std::all_of(problem.inputs.begin(), problem.inputs.begin() + 3, [](const Strided& t) {
    const auto is_forward = [](const Dim& stride) { return stride.lowest() >= 0; };
    return (t.shape[2] == 1 || t.strides[2] != 0) &&
           std::all_of(t.strides.begin(), t.strides.end(), is_forward);
  });
}

Kernel group_kernel(const Problem& problem, const GroupTiling& t, int multiprocessors) {
  KernelSource source("wgmma_attention.cu", problem);
  source.tensor_maps("maps",
                     {head_map(problem, 0, t.chunk, 64), head_map(problem, 1, t.chunk, t.keys),
                      head_map(problem, 2, t.chunk, t.keys)});
  declare_fragments(source, problem, t.keys, t.columns);
  source.constants("kAxis", Dims{3, 2, 1, 0, -1});
  source.constant("kChunk", t.chunk);
  source.constant("kConsumers", t.consumers);
  source.constant("kStages", t.stages);
  source.dim("tiles", t.tiles(problem));
  source.declare(attention_multiplies(t));
  return source.finish({{min(t.tiles(problem), t.resident * multiprocessors), 1, 1},
                        128 * t.consumers + 32,
                        t.shared_bytes(AttentionSizes::of(problem)),
                        t.resident});
}

Cost group_cost(const Problem& problem, const GroupTiling& t, const Target& target) {
  const AttentionSizes s = AttentionSizes::of(problem);
  const int64_t tiles = t.tiles(problem).at_usual();
  const int64_t blocks = ceil_div(tiles, target.gpu.multiprocessors);
  const auto waves = static_cast<double>(ceil_div(blocks, t.resident));
  const auto keys = static_cast<double>(round_up(s.keys, t.keys));
  const auto features = static_cast<double>(round_up(s.key_features, 16) + t.columns);
  const double rows = static_cast<double>(blocks * t.consumers) * keys;  // of 64 scores
  const double masks = when(s.masked, s.mask_has_rows ? 2 : 1);
  // Rows that end inside a sector take TMA longer.
  const double loaded =
      (s.key_features % 16 == 0 ? 2 : 4) * keys * features * static_cast<double>(tiles);
  return {{{"launch, ns", Lane::kSerial, 1, 1e9 * launch_seconds(target)},
           {"fetching tensor maps", Lane::kSerial, 1100, 1},
           {"waves", Lane::kSerial, 900, waves},
           {"multiplies", Lane::kMultiply, 0.014, rows * features},
           {"scores", Lane::kMultiply, 1.6, rows},
           {"taking turns", Lane::kSerial, 0.45, when(t.consumers > 1, rows)},
           {"masks", Lane::kMultiply, 1.1, rows * masks},
           {"a lone group's scores", Lane::kLatency, 3, waves * keys},
           {"a lone group's masks", Lane::kLatency, 2.5, waves * keys * masks},
           {"turns", Lane::kLatency, 150, waves * keys / t.keys},
           {"loads, ns", Lane::kLoad, 1, 1e9 * loaded / (2.2 * target.memory_bandwidth)},
           {"memory, ns", Lane::kMemory, 1, 1e9 * memory_seconds(target, problem.bytes())}}};
}

}  // namespace

void offer_wgmma_attention(const Problem& problem, const Target& target, Offers& offers) {
  if (problem.op->as<ops::Attention>() == nullptr || target.gpu.sm != 90) return;
  std::string reason = why_no_fragments(problem);
  if (reason.empty() && !has_maps(problem)) reason = "TMA cannot repeat or reverse positions";
  if (!reason.empty()) return decline(offers, "wgmma.attention", reason);

  const AttentionSizes sizes = AttentionSizes::of(problem);
  const int64_t narrower = std::min(sizes.key_features, sizes.value_features);
  for (GroupTiling t : {GroupTiling{1, 64}, {1, 128}, {2, 64}, {2, 128}, {1, 32}}) {
    t.chunk = narrower <= 16 ? 16 : round_up(narrower, 32) % 64 == 0 ? 64 : 32;
    t.columns = column_share(sizes, 256, t.chunk);
    if (!t.fit(sizes, target.gpu) || (t.keys == 32 && t.resident > 1)) continue;
    const Cost cost = group_cost(problem, t, target);
    offers.push_back({{.name = fmt::format("wgmma.attention/{}x{}", 64 * t.consumers, t.keys),
                       .seconds = cost.seconds(),
                       .may_overwrite = operand_views(problem)},
                      [t, count = target.gpu.multiprocessors](const Problem& chosen) {
                        return group_kernel(chosen, t, count);
                      },
                      cost});
  }
}

}  // namespace tare::cuda
