// Reductions, moments, softmax and normalisation in one launch: a team of threads for each line.
#include <algorithm>
#include <bit>

#include "cuda/ops/families.h"
#include "cuda/ops/norm/lines.h"

namespace tare::cuda {
namespace {

constexpr int kMostThreads = 512;
constexpr int kMostHeld = 32;  // elements in a thread's registers

// Large enough to fill the GPU and to keep a line in registers, and no larger.
void size_teams(Teams& teams, const Target& target, bool lean) {
  const int64_t lines = teams.lines.count().at_usual();
  const int64_t length = teams.line.count().at_usual();
  const int run = teams.line.run;
  const int64_t to_fill = ceil_div(target.gpu.multiprocessors * 1024, std::max<int64_t>(lines, 1));
  // Neighbours must cover whole sectors: on a line, or else across lines.
  const bool along = teams.is_along();
  const int64_t least = along ? std::max<int64_t>(8, ceil_div(length * run, kMostHeld)) : 1;
  const int neighbours = along ? 1
                               : static_cast<int>(std::bit_ceil<uint64_t>(
                                     std::clamp<int64_t>(lines, 1, run > 1 ? 2 : 8)));
  const bool is_long = length * neighbours >= 8 * kSweepThreads;
  if (!lean && is_long && to_fill * neighbours >= kMostThreads) teams.threads = kMostThreads;
  const int64_t wanted = std::min(std::max(least, std::min(to_fill, ceil_div(length, 2))), length);
  teams.team = static_cast<int>(
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(wanted, 1, teams.threads / neighbours)));
}

// A line of one short axis is one thread's one run, however it lies in x and in y.
bool take_whole_lines(Teams& teams) {
  const Dim length = teams.line.count();
  if (!length.is_constant() || length.constant() < 2 || length.constant() > kMostHeld) return false;
  const auto axis = std::find(teams.line.shape.begin(), teams.line.shape.end(), length);
  if (axis == teams.line.shape.end()) return false;
  teams.set_runs(static_cast<int>(axis - teams.line.shape.begin()),
                 static_cast<int>(length.constant()));
  return true;
}

}  // namespace

void offer_lines(const Problem& problem, const Target& target, Offers& offers) {
  const std::optional<LineOperation> operation = LineOperation::of(*problem.op);
  if (!operation) return;
  std::vector<int> overwritable = operand_views(problem);
  if (operation->maps) overwritable.push_back(0);

  const auto offer = [&](std::string_view variant, Teams teams) {
    const bool lean = variant == "lean";
    const int passes = operation->maps ? 3 : operation->name == "moments" ? 2 : 1;
    const int64_t runs = ceil_div(teams.line.count().highest(), teams.team);
    if (!lean && passes > 1 && runs * teams.line.run <= kMostHeld) teams.held_runs = runs;
    const double rereading =
        (passes - 1) * teams.pass_seconds(target, false) * (teams.held_runs > 0 ? 0.2 : 1);
    const double seconds = rereading + teams.pass_seconds(target, operation->maps);
    offers.push_back({{.name = fmt::format("plain.{}/{}", operation->name, variant),
                       .seconds = (launch_seconds(target) + seconds) * (lean ? 1.5 : 1),
                       .may_overwrite = overwritable},
                      [teams, file = operation->name + ".cu"](const Problem&) {
                        KernelSource source(file, teams.problem);
                        teams.declare(source);
                        return source.finish(teams.launch());
                      }});
  };

  const Teams single = Teams::of(problem, operation->axes);
  Teams wide = single;
  wide.set_runs(wide.line.axis, wide.widest_run());
  size_teams(wide, target, false);
  offer("teams", wide);
  if (Teams whole = single; take_whole_lines(whole)) offer("whole", whole);
  // It needs few registers, whatever the epilogue.
  Teams lean = single;
  size_teams(lean, target, true);
  offer("lean", lean);
}

}  // namespace tare::cuda
