// Elementwise formulas, and so also copies between layouts.
#include <algorithm>

#include "cuda/ops/families.h"
#include "cuda/ops/merged_axes.h"
#include "cuda/ops/sweep.h"
#include "graph/ops/elementwise.h"

namespace tare::cuda {
namespace {

constexpr int kSectorBytes = 32;
constexpr int kLongestRun = 16;

Problem merged(const Problem& problem) {
  return merge_axes(problem, problem.output_view(), Dims(problem.outputs[0].rank())).problem;
}

int innermost(const Strided& tensor) { return memory_order(tensor).back(); }

// An operand that varies along y's innermost axis, but lies along another.
const Strided* crosswise_operand(const Problem& problem) {
  const int axis = innermost(problem.outputs[0]);
  for (const Strided& operand : problem.operands) {
    if (run_length(operand, axis) != 0 && innermost(operand) != axis) return &operand;
  }
  return nullptr;
}

// Runs follow one of the two tensors, and threads the other, which had better be the longer.
Sweep transposing_sweep(const Strided& y, const Strided& x) {
  const auto merit = [](const Strided& along, const Strided& across) {
    const int64_t threads = across.shape[innermost(across)].at_usual();
    return std::pair(std::min<int64_t>(threads, kWarpThreads), run_length(along, innermost(along)));
  };
  const bool along_y = merit(y, x) >= merit(x, y);
  const Strided& along = along_y ? y : x;
  Sweep sweep = sweep_of(y);
  sweep.axis = innermost(along);
  const int across = innermost(along_y ? x : y);
  std::erase(sweep.order, sweep.axis);
  std::erase(sweep.order, across);
  sweep.order.insert(sweep.order.end(), {sweep.axis, across});
  sweep.run = static_cast<int>(std::min<int64_t>(
      {kSectorBytes / size_of(along.type), kLongestRun, y.shape[sweep.axis].at_max()}));
  return sweep;
}

Sweep vector_sweep(const Problem& problem) {
  const Strided& y = problem.outputs[0];
  Sweep sweep = sweep_of(y);
  sweep.run = run_length(y, sweep.axis);
  for (const Strided& operand : problem.operands) {
    if (sweep.run > 1) sweep.run = std::max(sweep.run, run_length(operand, sweep.axis));
  }
  sweep.run = std::clamp(sweep.run, 1, 8);
  return sweep;
}

void offer(const char* variant, const Problem& flat, const Sweep& sweep, double waste,
           const Target& target, Offers& offers) {
  const double instructions =
      10.0 * flat.outputs[0].rank() + 2.0 * sweep.run * std::ssize(flat.epilogue.terms);
  offers.push_back({{.name = fmt::format("plain.elementwise/{}", variant),
                     .seconds = sweep_seconds(flat, target, sweep.count(), instructions) +
                                waste * memory_seconds(target, flat.bytes()),
                     .may_overwrite = operand_views(flat)},
                    [sweep](const Problem& original) {
                      const Problem problem = merged(original);
                      KernelSource source("elementwise.cu", problem);
                      sweep.declare(source);
                      source.epilogue();
                      return source.finish(sweep.launch());
                    }});
}

}  // namespace

void offer_elementwise(const Problem& problem, const Target& target, Offers& offers) {
  if (problem.op->as<ops::Elementwise>() == nullptr) return;
  const Problem flat = merged(problem);
  const Strided& y = flat.outputs[0];
  const Strided* crosswise = y.rank() > 1 ? crosswise_operand(flat) : nullptr;
  offer("scalar", flat, sweep_of(y), crosswise != nullptr ? 3 : 0.5, target, offers);
  if (y.rank() == 0 || element_count(y.shape).at_max() == 0) return;
  if (crosswise != nullptr) {
    offer("transposing", flat, transposing_sweep(y, *crosswise), 0.2, target, offers);
  } else if (const Sweep sweep = vector_sweep(flat); sweep.run > 1) {
    offer("vector", flat, sweep, 0, target, offers);
  }
}

}  // namespace tare::cuda
