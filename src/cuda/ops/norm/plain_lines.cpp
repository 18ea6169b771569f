// Reductions, softmax and normalisation: a team of threads for each line. See lines.cuh.
#include <algorithm>
#include <bit>

#include "cuda/ops/families.h"
#include "cuda/ops/sweep.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reduce.h"
#include "graph/ops/softmax.h"

namespace tare::cuda {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostHeld = 32;  // elements in a thread's registers

struct Operation {
  std::string name;
  std::vector<int> axes;
  int passes = 1;  // over a line
};

std::optional<Operation> operation_of(const Op& op) {
  if (const auto* reduce = op.as<ops::Reduce>()) return Operation{"reduce", reduce->axes};
  if (const auto* softmax = op.as<ops::Softmax>()) return Operation{"softmax", {softmax->axis}, 3};
  if (const auto* norm = op.as<ops::Normalize>()) return Operation{"normalize", norm->axes, 3};
  return std::nullopt;
}

void declare_attributes(const Op& op, KernelSource& source) {
  if (const auto* reduce = op.as<ops::Reduce>()) {
    source.constant("kKind", static_cast<int>(reduce->kind));
    source.constant("kLineAxis", reduce->axes.empty() ? 0 : reduce->axes[0]);
    source.flag("kLastOfTies", reduce->last_of_ties);
  } else if (const auto* softmax = op.as<ops::Softmax>()) {
    source.flag("kLog", softmax->log);
  } else if (const auto* norm = op.as<ops::Normalize>()) {
    source.flag("kCentred", norm->centred);
    source.real("kEpsilon", norm->epsilon);
  }
}

struct Teams {
  Sweep lines;
  Sweep line;
  bool along = false;
  int team = 1;
  int threads = kSweepThreads;
  int64_t held_runs = 0;
};

Teams divide(const Strided& x, const Operation& operation, int run) {
  Teams teams = {sweep_of(x), sweep_of(x)};
  const std::vector<int64_t> in_line = marks(x.rank(), operation.axes);
  for (int axis = 0; axis < x.rank(); ++axis) {
    (in_line[axis] != 0 ? teams.lines : teams.line).shape[axis] = 1;
  }
  teams.along = x.rank() > 0 && in_line[teams.line.axis] != 0;
  teams.lines.run = teams.line.run = run;
  return teams;
}

// Large enough to fill the GPU and to keep a line in registers, and no larger.
void size_teams(Teams& teams, const Operation& operation, const Target& target, bool lean) {
  const int64_t lines = teams.lines.count().at_usual();
  const int64_t length = teams.line.count().at_usual();
  const int run = teams.line.run;
  const int64_t to_fill = ceil_div(target.gpu.multiprocessors * 1024, std::max<int64_t>(lines, 1));
  // Neighbours must cover whole sectors: on a line, or else across lines.
  const int64_t least = teams.along ? std::max<int64_t>(8, ceil_div(length * run, kMostHeld)) : 1;
  const int neighbours = teams.along ? 1
                                     : static_cast<int>(std::bit_ceil<uint64_t>(
                                           std::clamp<int64_t>(lines, 1, run > 1 ? 2 : 8)));
  const bool is_long = length * neighbours >= 16 * kSweepThreads;
  if (!lean && is_long && to_fill * neighbours >= kMostThreads) teams.threads = kMostThreads;
  const int64_t wanted = std::min(std::max(least, std::min(to_fill, ceil_div(length, 2))), length);
  teams.team = static_cast<int>(
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(wanted, 1, teams.threads / neighbours)));

  const int64_t runs = ceil_div(teams.line.count().highest(), teams.team);
  if (!lean && operation.passes > 1 && runs * run <= kMostHeld) teams.held_runs = runs;
}

Kernel make_kernel(const Problem& problem, const Teams& teams) {
  KernelSource source(operation_of(*problem.op)->name + ".cu", problem);
  teams.lines.declare(source);
  source.dims("line_extent", at_least_one(teams.line.extents()));
  source.dim("length", teams.line.count());
  source.flag("kAlong", teams.along);
  source.constant("kTeam", teams.team);
  source.constant("kHeldRuns", teams.held_runs);
  declare_attributes(*problem.op, source);
  source.tensor("x", 0);
  source.epilogue();
  return source.finish({.grid = {ceil_div(teams.lines.count(), teams.threads / teams.team), 1, 1},
                        .threads = teams.threads});
}

}  // namespace

void offer_lines(const Problem& problem, const Target& target, Offers& offers) {
  const std::optional<Operation> operation = operation_of(*problem.op);
  if (!operation) return;
  const Strided& x = problem.inputs[0];
  std::vector<int> overwritable = operand_views(problem);
  if (operation->passes > 1) overwritable.push_back(0);

  // The lean variant needs few registers, whatever the epilogue.
  for (const bool lean : {false, true}) {
    const int axis = sweep_of(x).axis;
    const int run =
        lean || x.rank() == 0 ? 1 : whole_run(x.shape[axis], std::min(run_length(x, axis), 8));
    Teams teams = divide(x, *operation, run);
    size_teams(teams, *operation, target, lean);
    const auto runs = static_cast<double>(ceil_div(teams.line.count().at_usual(), teams.team));
    const double instructions = operation->passes * (60 + runs * (12 + 4 * run));
    offers.push_back({{.name = fmt::format("plain.{}/{}", operation->name, lean ? "lean" : "teams"),
                       .seconds = sweep_seconds(problem, target, teams.lines.count() * teams.team,
                                                instructions) *
                                  (lean ? 1.5 : 1),
                       .may_overwrite = overwritable},
                      [teams](const Problem& chosen) { return make_kernel(chosen, teams); }});
  }
}

}  // namespace tare::cuda
