#include "cuda/ops/sweep.h"

#include <algorithm>
#include <numeric>

namespace tare::cuda {

Shape Sweep::extents() const {
  Shape runs = shape;
  if (run > 1) runs[axis] = ceil_div(runs[axis], run);
  return runs;
}

void Sweep::declare(KernelSource& source) const {
  source.constants("kOrder", std::vector<int64_t>(order.begin(), order.end()));
  source.constant("kAxis", axis);
  source.constant("kRun", run);
  source.dims("extent", at_least_one(extents()));
  source.dim("count", count());
}

Launch Sweep::launch(int team) const {
  return {.grid = {ceil_div(count() * team, kSweepThreads), 1, 1}, .threads = kSweepThreads};
}

std::vector<int> memory_order(const Strided& tensor) {
  const auto distance = [&](int axis) {
    const int64_t stride = std::abs(tensor.strides[axis].at_max());
    return stride == 0 || tensor.shape[axis] == 1 ? INT64_MAX : stride;
  };
  std::vector<int> order = row_major(tensor.rank());
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return distance(a) > distance(b); });
  return order;
}

Sweep sweep_of(const Strided& tensor) {
  std::vector<int> order = memory_order(tensor);
  const int innermost = order.empty() ? 0 : order.back();
  return {tensor.shape, std::move(order), innermost};
}

int whole_run(const Dim& extent, int most) {
  return static_cast<int>(std::gcd<int64_t>(extent.divisor(), std::max(most, 1)));
}

Shape at_least_one(Shape extents) {
  for (Dim& extent : extents) extent = max(extent, 1);
  return extents;
}

std::vector<int64_t> marks(int rank, std::span<const int> axes) {
  std::vector<int64_t> marked(rank);
  for (const int axis : axes) marked[axis] = 1;
  return marked;
}

double sectors_touched(const Strided& tensor, const Sweep& sweep, int neighbours) {
  constexpr double kSectorBytes = 32;
  // The box that the neighbours cover.
  Dims box(tensor.rank(), 1);
  const Shape extents = sweep.extents();
  int64_t rest = std::min(neighbours, kWarpThreads);
  for (auto axis = sweep.order.rbegin(); axis != sweep.order.rend(); ++axis) {
    box[*axis] = std::clamp<int64_t>(extents[*axis].at_usual(), 1, rest);
    rest = std::max<int64_t>(rest / box[*axis], 1);
  }
  if (!box.empty()) box[sweep.axis] *= sweep.run;

  int64_t elements = 1;
  int64_t contiguous = 1;
  const std::vector<int> order = memory_order(tensor);
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (run_length(tensor, *axis) == 0) continue;
    const int64_t extent = tensor.shape[*axis].at_usual();
    elements *= extent;
    if (tensor.strides[*axis].at_usual() == contiguous) contiguous *= std::min(box[*axis], extent);
  }
  const auto size = static_cast<double>(size_of(tensor.type));
  const double access = size * static_cast<double>(std::max<int64_t>(contiguous, 1));
  return size * static_cast<double>(elements) * std::max(1.0, kSectorBytes / access);
}

double sweep_seconds(const Problem& problem, const Target& target, const Dim& threads,
                     double instructions) {
  // A lone thread manages an instruction in about five clocks; a full GPU half of its peak rate of
  // multiply-adds, since most of these are integer instructions and loads.
  constexpr double kLoneInstructionSeconds = 3e-9;
  const double issued = static_cast<double>(threads.at_usual()) * instructions;
  return launch_seconds(target) + instructions * kLoneInstructionSeconds +
         std::max(memory_seconds(target, problem.bytes()), issued / (target.fp32_flops / 4));
}

}  // namespace tare::cuda
