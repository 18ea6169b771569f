// Lines that are few and long, each shared among many blocks. See split_lines.cu.
#include <algorithm>
#include <bit>

#include "cuda/ops/families.h"
#include "cuda/ops/norm/lines.h"
#include "graph/ops/reduce.h"

namespace tare::cuda {
namespace {

constexpr int kSummaryBytes = 16;
constexpr int64_t kMostSummaries = 1 << 18;
constexpr int kLeastTurns = 4;  // of a thread's loop

// The channels of a group lie side by side, between those of other groups. Read as lines of their
// own they make long runs, and are joined with the parts. Takes their axes out of `axes`, and gives
// their number.
int64_t take_group(const Strided& x, std::vector<int>& axes) {
  constexpr int64_t kLargestGroup = 64;
  std::vector<int> outer = axes;
  std::erase_if(outer, [&](int axis) { return x.shape[axis] == 1; });
  const std::vector<int> order = memory_order(x);
  int64_t group = 1;
  for (auto axis = order.rbegin(); axis != order.rend() && std::erase(outer, *axis) > 0; ++axis) {
    if (!x.shape[*axis].is_constant()) return 1;
    group *= x.shape[*axis].constant();
  }
  if (outer.empty() || group < 1 || group > kLargestGroup) return 1;
  axes = outer;
  return group;
}

struct Split {
  Teams teams;
  std::string operation;
  int64_t group = 1;

  Dim lines() const { return element_count(teams.lines.shape); }
  bool has_fixed_operands() const;
  Kernel kernel(int phase) const;
};

bool Split::has_fixed_operands() const {
  for (const Strided& operand : teams.problem.operands) {
    for (int axis = 0; axis < operand.rank(); ++axis) {
      if (teams.in_line[axis] != 0 && run_length(operand, axis) != 0) return false;
    }
  }
  return true;
}

Kernel Split::kernel(int phase) const {
  KernelSource source("split_lines.cu", teams.problem);
  teams.declare(source);
  source.declare(fmt::format("#define PHASE {}", phase));
  source.flag("kSoftmax", operation == "softmax");
  source.flag("kNormalize", operation == "normalize");
  source.flag("kMoments", operation == "moments" || operation == "normalize");
  source.flag("kFixedOperands", has_fixed_operands());
  source.constant("kGroup", group);
  source.dim("lines", lines());
  source.pointer("scratch", teams.problem.scratch_view(), "float4");
  if (phase != 2) return source.finish(teams.launch());
  const auto threads =
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(group * teams.parts / 2, 32, 256));
  return source.finish({{floor_div(lines(), group), 1, 1}, static_cast<int>(threads)});
}

}  // namespace

void offer_split_lines(const Problem& problem, const Target& target, Offers& offers) {
  std::optional<LineOperation> operation = LineOperation::of(*problem.op);
  const auto* reduce = problem.op->as<ops::Reduce>();
  if (!operation || wide(problem.inputs[0].type) != DataType::kFloat32 ||
      (reduce != nullptr && reduce->kind >= ops::Reduce::Kind::kArgMax)) {
    return;
  }
  const int64_t group = take_group(problem.inputs[0], operation->axes);
  Split split = {Teams::of(problem, operation->axes), operation->name, group};
  Teams& teams = split.teams;
  teams.set_runs(teams.line.axis, teams.widest_run());
  const int64_t across = std::max<int64_t>(teams.lines.count().at_usual(), 1);
  const int64_t neighbours = teams.is_along() ? 1 : std::min<int64_t>(across, 64 / teams.line.run);
  teams.team = teams.threads / static_cast<int>(std::bit_ceil<uint64_t>(neighbours));

  const int64_t most_lines = std::max<int64_t>(split.lines().at_max(), 1);
  const int64_t to_fill =
      4 * target.gpu.multiprocessors / std::max<int64_t>(teams.blocks().at_usual(), 1);
  teams.parts = static_cast<int>(std::max<int64_t>(
      1, std::min({to_fill, teams.line.count().at_usual() / (teams.team * kLeastTurns),
                   kMostSummaries / most_lines})));
  if ((teams.parts == 1 && group == 1) || most_lines > kMostSummaries) return;

  const bool maps = operation->maps;
  std::vector<int> overwritable = operand_views(problem);
  if (maps) overwritable.push_back(0);
  const double seconds = 2.4 * launch_seconds(target) + teams.pass_seconds(target, false) +
                         (maps ? launch_seconds(target) + teams.pass_seconds(target, true) : 0);
  offers.push_back({{.name = fmt::format("plain.{}/split", operation->name),
                     .seconds = seconds,
                     .scratch_bytes = most_lines * (teams.parts + 1) * kSummaryBytes,
                     .may_overwrite = std::move(overwritable)},
                    [split, maps](const Problem&) {
                      Kernels kernels = {split.kernel(1), split.kernel(2)};
                      if (maps) kernels.push_back(split.kernel(3));
                      return kernels;
                    }});
}

}  // namespace tare::cuda
