#include "cuda/ops/norm/lines.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cuda/ops/merged_axes.h"
#include "graph/ops/moments.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reduce.h"
#include "graph/ops/softmax.h"

namespace tare::cuda {

std::optional<LineOperation> LineOperation::of(const Op& op) {
  if (const auto* reduce = op.as<ops::Reduce>()) return {{"reduce", reduce->axes}};
  if (const auto* moments = op.as<ops::Moments>()) return {{"moments", moments->axes}};
  if (const auto* softmax = op.as<ops::Softmax>()) return {{"softmax", {softmax->axis}, true}};
  if (const auto* norm = op.as<ops::Normalize>()) return {{"normalize", norm->axes, true}};
  return std::nullopt;
}

Teams Teams::of(const Problem& problem, const std::vector<int>& axes) {
  Teams teams = {problem, marks(problem.inputs[0].rank(), axes)};
  if (const auto* moments = problem.op->as<ops::Moments>()) {
    Strided& y = teams.problem.outputs[0];
    y.shape[moments->axes[0]] = 1;
    teams.variance_offset = y.strides[moments->axes[0]];
  }
  MergedAxes merged = merge_axes(teams.problem, 0, teams.in_line);
  if (std::count(merged.kinds.begin(), merged.kinds.end(), 1) > 0) {
    teams.problem = std::move(merged.problem);
    teams.in_line = std::move(merged.kinds);
  }
  teams.lines = teams.line = sweep_of(teams.problem.inputs[0]);
  for (size_t axis = 0; axis < teams.in_line.size(); ++axis) {
    (teams.in_line[axis] != 0 ? teams.lines : teams.line).shape[axis] = 1;
  }
  return teams;
}

void Teams::set_runs(int axis, int run) {
  lines.axis = line.axis = axis;
  lines.run = line.run = run;
}

int Teams::widest_run() const {
  const Strided& x = problem.inputs[0];
  return x.rank() == 0 ? 1 : whole_run(x.shape[line.axis], std::min(run_length(x, line.axis), 8));
}

void Teams::declare(KernelSource& source) const {
  lines.declare(source);
  source.dims("line_extent", at_least_one(line.extents()));
  source.dim("length", line.count());
  source.dim("variance_offset", variance_offset);
  source.flag("kAlong", is_along());
  source.constant("kTeam", team);
  source.constant("kParts", parts);
  source.constant("kHeldRuns", held_runs);
  source.tensor("x", 0);
  source.epilogue();

  const auto* reduce = problem.op->as<ops::Reduce>();
  const auto* softmax = problem.op->as<ops::Softmax>();
  const auto* norm = problem.op->as<ops::Normalize>();
  const auto first = std::find(in_line.begin(), in_line.end(), 1);
  source.constant("kLineAxis", first == in_line.end() ? 0 : first - in_line.begin());
  source.constant("kKind", reduce != nullptr ? static_cast<int>(reduce->kind) : -1);
  source.flag("kLastOfTies", reduce != nullptr && reduce->last_of_ties);
  source.flag("kLog", softmax != nullptr && softmax->log);
  source.flag("kCentred", norm == nullptr || norm->centred);
  source.real("kEpsilon", norm != nullptr ? norm->epsilon : 0);
}

double Teams::pass_seconds(const Target& target, bool writes) const {
  constexpr double kLoadSeconds = 0.4e-6;
  constexpr int kLoadsInFlight = 4;
  constexpr double kMultiprocessorsAtBandwidth = 0.45;  // the share of them that it takes

  const Sweep& neighbours = is_along() && team > 1 ? line : lines;
  const int side_by_side = &neighbours == &line ? team : threads / team;
  double bytes = sectors_touched(problem.inputs[0], neighbours, side_by_side);
  if (writes) {
    bytes += sectors_touched(problem.outputs[0], neighbours, side_by_side);
    for (const Strided& t : problem.operands) bytes += sectors_touched(t, neighbours, side_by_side);
  }
  const auto all_blocks = static_cast<double>(std::max<int64_t>(blocks().at_usual(), 1) * parts);
  const double busy =
      std::min(1.0, all_blocks / (kMultiprocessorsAtBandwidth * target.gpu.multiprocessors));
  const int64_t turns = ceil_div(line.count().at_usual(), int64_t{team} * parts);
  const double instructions = 60 + static_cast<double>(turns) * (12 + (writes ? 8 : 4) * line.run);
  const double issue = all_blocks * threads * instructions / (target.fp32_flops / 3) /
                       std::min(1.0, all_blocks / target.gpu.multiprocessors);
  const double latency = kLoadSeconds * static_cast<double>(ceil_div(turns, kLoadsInFlight));
  return std::hypot(memory_seconds(target, bytes) / busy, issue, latency);
}

}  // namespace tare::cuda
