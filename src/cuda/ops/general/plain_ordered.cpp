// Operators for which the order along one axis matters: scans, scatters and top-k.
#include <utility>

#include "cuda/ops/families.h"
#include "cuda/ops/sweep.h"
#include "graph/ops/scan.h"
#include "graph/ops/scatter.h"
#include "graph/ops/top_k.h"

namespace tare::cuda {
namespace {

struct Ordered {
  std::string name;  // of the file too
  int axis = 0;
  Sweep sweep;
  int team = 1;
  int64_t turns = 1;  // of a thread's loop
  std::function<void(KernelSource&)> declare;
};

std::optional<Ordered> ordered_of(const Problem& problem) {
  if (const auto* scan = problem.op->as<ops::Scan>()) {
    Sweep lines = sweep_of(problem.inputs[0]);
    const int64_t length = std::exchange(lines.shape[scan->axis], 1).at_usual();
    const int team = length >= 512 && length > lines.count().at_usual() / 4 ? kSweepThreads : 1;
    return Ordered{
        "scan", scan->axis, lines, team, ceil_div(length, team), [=](KernelSource& source) {
          source.flag("kProduct", scan->kind == ops::Scan::Kind::kProduct);
          source.flag("kShared", team > 1);
        }};
  }
  if (const auto* scatter = problem.op->as<ops::Scatter>()) {
    Sweep pieces = sweep_of(problem.inputs[0]);
    pieces.axis = scatter->axis;
    pieces.run = kWarpThreads;
    const int64_t turns = ceil_div(problem.inputs[1].shape[scatter->axis].at_usual(), kWarpThreads);
    return Ordered{
        "scatter", scatter->axis, pieces, kWarpThreads, turns, [scatter](KernelSource& source) {
          source.constant("kReduction", static_cast<int>(scatter->reduction));
          source.checks_indices(scatter->checked);
          source.tensor("indices", 1);
          source.tensor("updates", 2);
        }};
  }
  if (const auto* top = problem.op->as<ops::TopK>()) {
    return Ordered{"top_k",
                   top->axis,
                   sweep_of(problem.inputs[0]),
                   kWarpThreads,
                   ceil_div(top->k.at_usual(), 8),
                   [top, positions = problem.output_view(1)](KernelSource& source) {
                     source.flag("kLargest", top->largest);
                     source.tensor("positions", positions);
                   }};
  }
  return std::nullopt;
}

Kernel ordered_kernel(const Problem& problem) {
  const Ordered ordered = ordered_of(problem).value();
  KernelSource source(ordered.name + ".cu", problem);
  ordered.sweep.declare(source);
  source.constant("kLineAxis", ordered.axis);
  source.tensor("x", 0);
  ordered.declare(source);
  source.epilogue();
  return source.finish(ordered.sweep.launch(ordered.team));
}

}  // namespace

void offer_ordered(const Problem& problem, const Target& target, Offers& offers) {
  const std::optional<Ordered> ordered = ordered_of(problem);
  if (!ordered) return;
  const double instructions = 50 + 30 * static_cast<double>(ordered->turns);
  offers.push_back({{.name = fmt::format("plain.{}/direct", ordered->name),
                     .seconds = sweep_seconds(problem, target,
                                              ordered->sweep.count() * ordered->team, instructions),
                     .may_overwrite = operand_views(problem)},
                    ordered_kernel});
}

}  // namespace tare::cuda
