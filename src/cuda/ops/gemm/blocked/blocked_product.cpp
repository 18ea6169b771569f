// Products with blocks of int4 or int8 weights. See blocked_product.cu.
#include <algorithm>
#include <cmath>

#include "cuda/ops/families.h"
#include "cuda/ops/gemm/atoms.h"
#include "graph/ops/block_matmul.h"

namespace tare::cuda {
namespace {

constexpr int64_t kUnitBytes = 512;
constexpr int64_t kBlockedPieceElements = int64_t{1} << 20;  // read at a time

struct BlockedTiling {
  int rows;
  int column_tiles;  // of a warp, 16 columns each
  int warps_across;
  int slices;
  int ahead;

  int columns() const { return 16 * column_tiles * warps_across; }
  int warps() const { return warps_across * slices; }
};

constexpr BlockedTiling kAtomTilings[] = {
    {8, 1, 4, 1, 4},  {8, 1, 1, 4, 4},  {8, 1, 1, 8, 4},  {8, 1, 1, 16, 4}, {16, 2, 1, 4, 2},
    {32, 1, 1, 8, 2}, {32, 2, 1, 4, 2}, {32, 4, 4, 1, 1}, {64, 2, 4, 1, 1},
};
constexpr BlockedTiling kLaneTilings[] = {
    {1, 1, 4, 1, 4}, {1, 1, 1, 4, 4}, {1, 1, 1, 16, 2}, {4, 1, 1, 4, 2}, {8, 2, 4, 1, 1},
};

struct BlockedWeights {
  ConstantPtr source;

  int bits() const { return traits_of(source->type()).bits; }
  int64_t depth() const { return source->dims()[0]; }
  int64_t columns() const { return source->dims()[1]; }
  int64_t unit_depth() const { return kUnitBytes * 8 / 16 / bits(); }
  int64_t units() const { return ceil_div(depth(), unit_depth()); }  // of 16 columns

  // As blocked_weights.cuh reads them.
  void write(Sink& sink) const {
    const int64_t step =
        std::max<int64_t>(kBlockedPieceElements / 16 / std::max<int64_t>(depth(), 1), 1) * 16;
    const bool nibbles = bits() == 4;
    const int64_t tile_bytes = units() * kUnitBytes;
    for (int64_t first = 0; first < columns(); first += step) {
      const int64_t count = std::min(step, columns() - first);
      const Array part = source->read(1, first, first + count);
      std::vector<uint8_t> packed(ceil_div(count, 16) * tile_bytes);
      const int8_t* from = part.as<int8_t>().data();
      for (int64_t k = 0, end = depth(); k < end; ++k) {
        uint8_t* row = packed.data() + k / 8 % 4 * 16 +
                       (nibbles ? k / 64 * kUnitBytes + k / 32 % 2 * 8 + k % 2 * 2 + k / 4 % 2
                                : k / 32 * kUnitBytes + k % 8);
        for (int64_t n = 0; n < count; ++n, ++from) {
          row[n / 16 * tile_bytes + n / 2 % 8 * 64 + n % 2 * (nibbles ? 4 : 8)] |=
              nibbles ? (*from + 8) << (k / 2 % 2 * 4) : *from + 128;
        }
      }
      sink.write(std::as_bytes(std::span(packed)));
    }
  }
};

Kernel blocked_kernel(const Problem& problem, const BlockedTiling& t,
                      const std::optional<Multiplier>& multiplier) {
  const BlockedWeights weights = {problem.inputs[1].constant};
  const bool has_zeros = problem.inputs.size() == 4;
  KernelSource source("blocked_product.cu", problem);
  if (multiplier) {
    multiplier->declare(source);
    source.declare("#define USES_ATOM");
  }
  source.tensor("a", 0);
  source.pointer("weights", 1, "const uint4");
  source.tensor("scales", 2);
  source.tensor("zeros", has_zeros ? 3 : 2);
  source.epilogue();
  source.flag("kHasZeros", has_zeros);
  source.constant("kBits", weights.bits());
  source.constant("kDepth", weights.depth());
  source.constant("kColumns", weights.columns());
  source.constant("kBlock", problem.op->as<ops::BlockMatMul>()->block);
  source.constant("kRows", t.rows);
  source.constant("kColumnTiles", t.column_tiles);
  source.constant("kSlices", t.slices);
  source.constant("kAhead", std::clamp<int64_t>(ceil_div(weights.units(), t.slices), 1, t.ahead));
  const Dim blocks =
      ceil_div(problem.inputs[0].shape[0], t.rows) * ceil_div(weights.columns(), t.columns());
  return source.finish({.grid = {blocks, 1, 1}, .threads = 32 * t.warps()});
}

// Counted on the busiest multiprocessor.
Cost blocked_cost(const Problem& problem, const BlockedTiling& t,
                  const std::optional<Multiplier>& multiplier, const Target& target) {
  const BlockedWeights weights = {problem.inputs[1].constant};
  const int multiprocessors = target.gpu.multiprocessors;
  const double slower = 1.98e9 * 256 * multiprocessors / target.fp32_flops;
  const double blocks = ceil_div(problem.inputs[0].shape[0].at_usual(), t.rows) *
                        ceil_div(weights.columns(), t.columns());
  const double here = std::ceil(blocks / multiprocessors);
  const double resident_warps = t.rows * t.column_tiles <= 8 ? 32 : 12;
  const double waves = std::ceil(here * t.warps() / std::max<double>(resident_warps, t.warps()));
  const double own_units = ceil_div(weights.units(), t.slices);
  const double laps = std::ceil(own_units / t.ahead);
  const double chunks = here * t.warps() * laps * std::min<double>(t.ahead, own_units) *
                        weights.unit_depth() / 32 * slower;
  const double products = chunks * t.column_tiles * t.rows;
  const double conversions = !multiplier ? 2 : multiplier->splits ? 4 : 1;
  return {{
      {"launch, ns", Lane::kSerial, 1, launch_seconds(target) * 1e9},
      {"slices", Lane::kSerial, 8, waves * t.slices * t.column_tiles * ceil_div(t.rows, 8)},
      {"expanded chunks", Lane::kMultiply, 7, chunks * t.column_tiles * conversions},
      {"products by atoms", Lane::kMultiply, 0.25,
       multiplier ? products * (multiplier->splits ? 3 : 1) : 0},
      {"products by lanes", Lane::kMultiply, 3, when(!multiplier, products)},
      {"rows read", Lane::kMultiply, 0.4, chunks * t.rows * (multiplier ? conversions : 4)},
      {"laps", Lane::kLatency, 600, waves * laps},
      {"memory, ns", Lane::kMemory, 1, memory_seconds(target, problem.bytes()) * 1e9},
  }};
}

}  // namespace

void offer_blocked_product(const Problem& problem, const Target& target, Offers& offers) {
  const auto* op = problem.op->as<ops::BlockMatMul>();
  if (op == nullptr) return;
  const BlockedWeights weights = {problem.inputs[1].constant};
  const PackedWeight packed = {
      .view = 1,
      .layout = "blocked",
      .bytes = ceil_div(weights.columns(), 16) * weights.units() * kUnitBytes,
      .write = [weights](Sink& sink) { weights.write(sink); }};
  const auto offer = [&](const BlockedTiling& t, const std::optional<Multiplier>& multiplier) {
    if (t.rows > 8 && t.rows >= 2 * problem.inputs[0].shape[0].at_max()) return;
    const Cost cost = blocked_cost(problem, t, multiplier, target);
    offers.push_back(
        {{.name = fmt::format("{}.blocked/{}{}x{}-{}slices", multiplier ? "mma" : "plain",
                              multiplier ? multiplier->label() : "", t.rows, t.columns(), t.slices),
          .seconds = cost.seconds(),
          .weights = {packed},
          .may_overwrite = operand_views(problem)},
         [=](const Problem& same) { return blocked_kernel(same, t, multiplier); },
         cost});
  };
  for (const BlockedTiling& tiling : kLaneTilings) offer(tiling, std::nullopt);

  // The weights are expanded in pairs of 16 bits, so TF32 gains nothing over splitting.
  const Arithmetic arithmetic =
      size_of(problem.arithmetic.a) == 2 ? Arithmetic::of(problem.arithmetic.a) : Arithmetic{};
  const std::optional<Multiplier> multiplier =
      multiplier_for(Atom::Scope::kWarp, arithmetic, weights.depth(), target.gpu);
  if (!multiplier || multiplier->atom.scope != Atom::Scope::kWarp) {
    return decline(offers, "mma.blocked", why_no_atom(arithmetic, weights.depth()));
  }
  if (op->block % 8 != 0) return decline(offers, "mma.blocked", "needs blocks of a multiple of 8");
  for (const BlockedTiling& tiling : kAtomTilings) offer(tiling, multiplier);
}

}  // namespace tare::cuda
