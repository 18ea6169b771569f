// Recurrent layers, by plain_recurrent.cu and on Hopper by cluster_recurrent.cu.
#include "graph/ops/recurrent.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cuda/ops/families.h"
#include "graph/elements.h"

namespace tare::cuda {
namespace {

constexpr int kRecurrentThreads = 512;
constexpr int64_t kMostLaunches = 1025;
constexpr int64_t kMostClusterUnits = 320;  // whose weights fit the registers

KernelSource recurrent_source(std::string_view file, const Problem& problem) {
  const auto& op = *problem.op->as<ops::Recurrent>();
  KernelSource source(file, problem);
  source.tensor("gates", 0);
  source.tensor("start", 2);
  source.tensor("lengths", 3);
  source.tensor("late_bias", problem.inputs.size() > 4 ? 4 : 3);
  source.epilogue();
  source.constant("kCell", static_cast<int>(op.cell));
  source.constant("kHidden", problem.outputs[0].shape[3].constant());
  source.flag("kReverse", op.reverse);
  return source;
}

// With no launches to count, one does it all.
Kernels plain_recurrent(const Problem& problem, int items, int units, int64_t launches) {
  const Shape& y = problem.outputs[0].shape;
  KernelSource source = recurrent_source("plain_recurrent.cu", problem);
  source.tensor("weights", 1);
  source.constant("kItems", items);
  source.constant("kUnits", units);
  source.flag("kOnePhase", launches > 0);
  source.pointer("scratch", problem.scratch_view(), "float");
  const size_t phase = source.field("phase");
  Kernels kernels = source.finish(
      {{ceil_div(y[1], items), y[2], launches > 0 ? ceil_div(y[3], units) : 1}, kRecurrentThreads});
  for (int64_t i = 1; i < launches; ++i) {
    kernels.push_back(kernels.front());
    kernels.back().call.fields[phase].value = i;
  }
  return kernels;
}

void offer_plain_recurrent(const Problem& problem, const Target& target, Offers& offers) {
  const auto& op = *problem.op->as<ops::Recurrent>();
  const Shape& y = problem.outputs[0].shape;
  const int64_t hidden = y[3].constant();
  const Dim phases =
      problem.inputs[0].shape[0] * (op.cell == ops::Recurrent::Cell::kGru ? 2 : 1) + 1;
  for (const bool stepwise : {false, true}) {
    if (stepwise && phases.highest() > kMostLaunches) continue;
    const int64_t blocks_across = stepwise ? ceil_div(hidden, 16) : 1;
    const int64_t lanes = (y[1] * y[2]).at_usual() * blocks_across;
    const auto items = static_cast<int>(std::clamp<int64_t>(
        std::min(ceil_div(lanes, target.gpu.multiprocessors), y[1].at_usual()), 1, 4));
    const auto units = static_cast<int>(
        stepwise ? 16 : std::bit_ceil<uint64_t>(std::clamp<int64_t>(hidden, 16, 128)));
    // A multiprocessor takes in about 30 weights in a nanosecond.
    const auto rounds =
        static_cast<double>(ceil_div(ceil_div(lanes, items), target.gpu.multiprocessors));
    const auto chunks = static_cast<double>(stepwise ? 1 : ceil_div(hidden, units));
    const double phase =
        rounds * chunks * (0.8e-6 + static_cast<double>(units * hidden * op.gates()) / 30e9);
    const int64_t launches = stepwise ? phases.highest() : 0;
    offers.push_back(
        {{.name = stepwise ? "plain.recurrent/steps" : "plain.recurrent/resident",
          .seconds = static_cast<double>(launches + 1) * launch_seconds(target) +
                     static_cast<double>(phases.at_usual()) * phase,
          .scratch_bytes = 16 * (y[1] * y[2] * y[3]).at_max()},
         [=](const Problem& p) { return plain_recurrent(p, items, units, launches); }});
  }
}

// In cluster_recurrent.cu's layout, with zeros up to `depth` units and an even number of gates.
PackedWeight as_fragments(const ConstantPtr& weights, int64_t depth) {
  const int64_t hidden = weights->dims()[1];
  const int64_t gates = weights->dims()[2] / hidden;
  const Dims packed = {weights->dims()[0], ceil_div(gates, 2), depth / 16, depth, 4, 2, 2, 2};
  const auto write = [=](Sink& sink) {
    const Array source = weights->read();
    std::vector<uint16_t> halves(element_count(packed));
    for_each_index(packed, [&](const Dims& at, int64_t flat) {
      const int64_t gate = 2 * at[1] + at[6];
      const int64_t k = 16 * at[2] + 8 * at[5] + 2 * at[4] + at[7];
      if (gate >= gates || k >= hidden || at[3] >= hidden) return;
      const int64_t from = ((at[0] * hidden + k) * gates + gate) * hidden + at[3];
      std::memcpy(&halves[flat], &source.bytes()[2 * from], 2);
    });
    sink.write(std::as_bytes(std::span(halves)));
  };
  return {.view = 1,
          .layout = "recurrent-fragments",
          .bytes = 2 * element_count(packed),
          .write = write};
}

void offer_cluster_recurrent(const Problem& problem, const Target& target, Offers& offers) {
  constexpr const char* kName = "wgmma.recurrent/cluster";
  const Shape& y = problem.outputs[0].shape;
  const int64_t hidden = y[3].constant();
  if (problem.inputs[1].type != DataType::kFloat16 || !problem.inputs[1].constant ||
      problem.outputs[0].type != DataType::kFloat16 || hidden < 1 || hidden > kMostClusterUnits ||
      problem.op->as<ops::Recurrent>()->cell == ops::Recurrent::Cell::kGru) {
    return decline(
        offers, kName,
        fmt::format("it needs fp16, constant weights, one product a step and at most {} units",
                    kMostClusterUnits));
  }
  const int64_t units = hidden > 256 ? 64 : 32;  // of a block
  const int64_t blocks = ceil_div(hidden, units);
  const Launch launch = {{ceil_div(y[1], 8) * blocks, y[2], 1}, static_cast<int>(4 * units)};
  const int64_t waves = ceil_div((launch.grid[0] * y[2]).at_usual(), target.gpu.multiprocessors);
  offers.push_back({{.name = kName,
                     .seconds = launch_seconds(target) +
                                static_cast<double>(waves * (y[0].at_usual() + 6)) * 0.7e-6,
                     .weights = {as_fragments(problem.inputs[1].constant, blocks * units)}},
                    [=](const Problem& chosen) {
                      KernelSource source = recurrent_source("cluster_recurrent.cu", chosen);
                      source.constants("kAxis", {});
                      source.constant("kBlocks", blocks);
                      source.pointer("packed", 1, "const uint4");
                      return source.finish(launch);
                    }});
}

}  // namespace

void offer_recurrent(const Problem& problem, const Target& target, Offers& offers) {
  if (problem.op->as<ops::Recurrent>() == nullptr) return;
  offer_plain_recurrent(problem, target, offers);
  if (target.gpu.sm == 90) offer_cluster_recurrent(problem, target, offers);
}

}  // namespace tare::cuda
