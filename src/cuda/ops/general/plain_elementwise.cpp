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

// In passes over the tensors' bytes.
double wasted_by(const Problem& flat, const Sweep& sweep, const Strided& crosswise) {
  const double touched = sectors_touched(flat.outputs[0], sweep, kWarpThreads) +
                         sectors_touched(crosswise, sweep, kWarpThreads);
  return std::max(0.2, touched / std::max(flat.bytes(), 1.0) - 1);
}

// Long enough along the inner axes of each tensor to fill a warp's sectors.
Dims transposed_box(const Strided& y, const Strided& x) {
  constexpr int64_t kSide = 32;
  constexpr int64_t kLeastElements = 1024;
  Dims box(y.rank(), 1);
  const auto lengthen = [&](const Strided& tensor, int64_t wanted) {
    const std::vector<int> order = memory_order(tensor);
    for (auto axis = order.rbegin(); axis != order.rend() && wanted > 1; ++axis) {
      const int64_t extent = y.shape[*axis].at_max();
      box[*axis] = std::max(
          box[*axis], extent < 2 * wanted && extent <= 48 ? extent : std::min(extent, wanted));
      wanted /= box[*axis];
    }
  };
  lengthen(x, kSide);
  lengthen(y, kSide);
  for (int64_t side = 2 * kSide; side <= kLeastElements && 2 * element_count(box) <= kLeastElements;
       side *= 2) {
    lengthen(y, side);
  }
  return box;
}

void offer_staged(const Problem& flat, const Strided& x, const Target& target, Offers& offers) {
  constexpr int64_t kMostSlots = 4096;
  const Dims box = transposed_box(flat.outputs[0], x);
  const std::vector<int> read_order = memory_order(x);
  // Odd strides spread every axis over the banks.
  Dims strides(box.size());
  int64_t slots = 1;
  for (auto axis = read_order.rbegin(); axis != read_order.rend(); ++axis) {
    strides[*axis] = slots | 1;
    if (box[*axis] > 1) slots = strides[*axis] * box[*axis];
  }
  if (slots > kMostSlots) return;
  Sweep tiles = sweep_of(flat.outputs[0]);
  for (size_t axis = 0; axis < box.size(); ++axis)
    tiles.shape[axis] = ceil_div(tiles.shape[axis], box[axis]);
  const auto turns = static_cast<double>(ceil_div(element_count(box), kSweepThreads));
  const double instructions = 40 + turns * (20 + 2.0 * std::ssize(flat.epilogue.terms));
  offers.push_back(
      {{.name = "plain.elementwise/staged",
        .seconds = sweep_seconds(flat, target, tiles.count() * kSweepThreads, instructions) +
                   0.3 * memory_seconds(target, flat.bytes()),
        .may_overwrite = operand_views(flat)},
       [=, operand = &x - flat.operands.data()](const Problem& original) {
         const Problem problem = merged(original);
         KernelSource source("transpose.cu", problem);
         tiles.declare(source);
         source.declare(fmt::format("#define CROSSWISE operand{}", operand));
         source.constants("kBox", box);
         source.constants("kReadOrder", Dims(read_order.begin(), read_order.end()));
         source.constants("kSlotStride", strides);
         source.constant("kSlots", slots);
         source.epilogue();
         return source.finish(tiles.launch(kSweepThreads));
       }});
}

}  // namespace

void offer_elementwise(const Problem& problem, const Target& target, Offers& offers) {
  if (problem.op->as<ops::Elementwise>() == nullptr) return;
  const Problem flat = merged(problem);
  const Strided& y = flat.outputs[0];
  const Strided* crosswise = y.rank() > 1 ? crosswise_operand(flat) : nullptr;
  offer("scalar", flat, sweep_of(y),
        crosswise != nullptr ? 3 + wasted_by(flat, sweep_of(y), *crosswise) : 0.5, target, offers);
  if (y.rank() == 0 || element_count(y.shape).at_max() == 0) return;
  if (crosswise != nullptr) {
    const Sweep sweep = transposing_sweep(y, *crosswise);
    offer("transposing", flat, sweep, wasted_by(flat, sweep, *crosswise), target, offers);
    offer_staged(flat, *crosswise, target, offers);
  } else if (const Sweep sweep = vector_sweep(flat); sweep.run > 1) {
    offer("vector", flat, sweep, 0, target, offers);
  }
}

}  // namespace tare::cuda
