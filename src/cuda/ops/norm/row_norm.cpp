// Layer and RMS norm along a short last axis, by row_norm.cu.
#include <algorithm>
#include <bit>
#include <numeric>

#include "cuda/ops/families.h"
#include "graph/ops/normalize.h"

namespace tare::cuda {
namespace {

constexpr int64_t kMostPerLane = 64;  // registers

Kernel make_kernel(const Problem& problem, int vector, int lanes, int threads) {
  const auto& norm = *problem.op->as<ops::Normalize>();
  const Shape& shape = problem.outputs[0].shape;
  const int64_t length = shape.back().constant();
  const Dim rows = element_count(Shape(shape.begin(), shape.end() - 1));
  // Scale and bias are worth reading during the wait for the input, if there is room to keep them.
  const bool early = std::all_of(problem.operands.begin(), problem.operands.end(),
                                 [](const Strided& t) { return t.constant != nullptr; }) &&
                     std::ssize(problem.operands) * length <= kMostPerLane * lanes;
  KernelSource source("row_norm.cu", problem);
  source.tensor("x", 0);
  source.epilogue();
  source.constant("kLength", length);
  source.constant("kVector", vector);
  source.constant("kLanes", lanes);
  source.flag("kCentred", norm.centred);
  source.flag("kOperandsEarly", early && threads == 32);
  source.real("kEpsilon", norm.epsilon);
  source.dim("rows", rows);
  return source.finish({{ceil_div(rows, threads / lanes), 1, 1}, threads});
}

}  // namespace

void offer_row_norm(const Problem& problem, const Target& target, Offers& offers) {
  const auto* norm = problem.op->as<ops::Normalize>();
  if (norm == nullptr) return;
  const Strided& x = problem.inputs[0];
  const int last = x.rank() - 1;
  if (norm->axes != std::vector{last} || x.strides[last] != 1 || !x.shape[last].is_constant() ||
      x.shape[last] == 0 || x.shape[last].constant() > 32 * kMostPerLane) {
    return decline(offers, "plain.rownorm", "it is not along one short, fixed, innermost axis");
  }
  const auto length = static_cast<int>(x.shape[last].constant());
  const int vector = std::gcd(std::max(run_length(x, last), 1), length);
  const int lanes = std::min<int>(32, std::bit_ceil<unsigned>(length / vector));
  // Few rows spread over more multiprocessors as single warps.
  const int64_t warps = element_count(x.shape).at_usual() / length * lanes / 32;
  const int threads = warps <= 8 * target.gpu.multiprocessors ? 32 : 128;
  std::vector<int> overwritable = operand_views(problem);
  overwritable.push_back(0);
  offers.push_back(
      {{.name = "plain.rownorm",
        .seconds = 1.1 * launch_seconds(target) + memory_seconds(target, problem.bytes()),
        .may_overwrite = std::move(overwritable)},
       [=](const Problem& p) { return make_kernel(p, vector, lanes, threads); }});
}

}  // namespace tare::cuda
