#include "plan/memory/fit.h"

#include <algorithm>
#include <set>

#include "engine/accounting.h"

namespace tare::plan {
namespace {

constexpr int64_t kCallBytes = 1536;  // of host memory; few launches hold more
constexpr size_t kArenasTried = 3;
constexpr int kAttempts = 5;  // for each arena

// Steps that look alike are taken to share a kernel.
int64_t count_kernels(const Program& program) {
  std::set<std::pair<std::string, Dims>> kernels;
  for (const Step& step : program.steps) {
    Dims extents;
    for (const View& view : step.views) {
      for (const Dim& extent : view.shape) extents.push_back(extent.at_max());
    }
    kernels.emplace(step.tactic, std::move(extents));
  }
  return std::ssize(kernels);
}

int64_t granule_of(const Program& program) {
  return std::max<int64_t>(program.target.platform.device_granule, 1);
}

}  // namespace

Meter::Meter(const Program& program, const Backend& backend)
    : shell_{.target = program.target,
             .threads = program.threads,
             .inputs = program.inputs,
             .outputs = program.outputs,
             .streams_from_host = program.streams_from_host,
             .state_bytes = program.state_bytes,
             .decoding = program.decoding},
      steps_(std::ssize(program.steps)) {
  const Ledger full = make_ledger(program);
  if (full.bounds_host) {
    step_details_ = ceil_div(full.peak() - peak(0, 0), std::max<int64_t>(steps_, 1));
    if (backend.code_estimate() > 0) step_details_ += kCallBytes;
  }
  if (full.bounds_device) {
    const int64_t kernels = count_kernels(program);
    const int64_t code = kernels * backend.code_estimate();
    code_ = code + (full.bounds_host ? kernel_host_bytes(kernels, code) : 0);
  }
}

int64_t Meter::peak(int64_t arena, int64_t resident, int64_t fetches) const {
  Program program = shell_;
  program.steps.resize(steps_ + fetches);
  program.arena_bytes = arena;
  program.weight_bytes = resident;
  program.streamed_bytes = fetches > 0 ? 1 : 0;  // they cost nothing where the budget counts
  return make_ledger(program).peak() + (steps_ + fetches) * step_details_ + code_;
}

int64_t Meter::bytes_per_step() const {
  constexpr int64_t kMany = 4096;
  return (peak(0, 0, kMany + 1) - peak(0, 0, 1)) / kMany;
}

int64_t Meter::room_for_weights(int64_t limit, int64_t arena, int64_t fetches) const {
  const int64_t granule = granule_of(shell_);
  return floor_div(limit - peak(arena, 0, fetches), granule) * granule;
}

Fitter::Fitter(const Program& program, const Backend& backend)
    : outline_(outline_of(program)), meter_(program, backend), model_(FetchModel::of(program)) {}

Fit Fitter::place(Streaming streaming, int64_t enough) const {
  Fit fit{.placement = place_blocks(blocks_with(outline_, streaming), Effort::kQuick, enough),
          .resident_bytes = outline_.weight_bytes - streaming.streamed_bytes};
  fit.peak = meter_.peak(fit.placement.bytes, fit.resident_bytes, std::ssize(streaming.fetches));
  fit.streaming = std::move(streaming);
  return fit;
}

const Fit& Fitter::resident() {
  if (!resident_) resident_ = place(plan_streaming(outline_, 0, kUnlimited, model_).value(), 0);
  return *resident_;
}

Fit Fitter::smallest() {
  const int64_t arena = outline_.peak_when_streaming();
  const Fit streamed =
      place(plan_streaming(outline_, outline_.streamable_bytes, arena, model_).value(), 0);
  return streamed.peak < resident().peak ? streamed : resident();
}

int64_t Fitter::bytes_to_stream(const Limits& limits, int64_t arena) const {
  const int64_t room = meter_.room_for_weights(limits.peak, arena, std::ssize(outline_.weights));
  return outline_.weight_bytes - std::min(room, limits.resident);
}

// A larger arena lets fetches start earlier, but leaves less room for resident weights.
std::vector<int64_t> Fitter::promising_arenas(const Limits& limits) const {
  const int64_t low = outline_.peak();
  const int64_t fixed = outline_.weight_bytes - outline_.streamable_bytes;
  const int64_t high =
      std::min({limits.arena, low + outline_.streamable_bytes,
                meter_.room_for_weights(limits.peak, 0, std::ssize(outline_.weights)) - fixed});
  std::vector<std::pair<double, int64_t>> ranked;
  for (int64_t spare = high - low, i = 0; spare >= 0 && i < 16; spare = spare * 3 / 4, ++i) {
    const int64_t arena = low + spare;
    const auto streaming = plan_streaming(outline_, bytes_to_stream(limits, arena), arena, model_);
    if (streaming) ranked.emplace_back(streaming->seconds, arena);
  }
  std::sort(ranked.begin(), ranked.end());
  std::vector<int64_t> arenas;
  for (size_t i = 0; i < std::min(ranked.size(), kArenasTried); ++i) {
    arenas.push_back(ranked[i].second);
  }
  return arenas;
}

// Fetches that fill every gap leave blocks that cannot be placed, so this backs off until they can.
std::optional<Fit> Fitter::stream_through(int64_t arena, const Limits& limits) const {
  const int64_t least = std::min(arena, outline_.peak_when_streaming());
  int64_t bytes = bytes_to_stream(limits, arena);
  int64_t usable = arena;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    std::optional<Streaming> streaming = plan_streaming(outline_, bytes, usable, model_);
    if (!streaming) break;
    Fit fit = place(*std::move(streaming), arena);
    if (fit.is_within(limits)) return fit;
    const int64_t excess = std::max(fit.peak - limits.peak, fit.placement.bytes - limits.arena);
    const int64_t more = fit.streaming.streamed_bytes + excess;
    const bool can_stream_more =
        more <= outline_.streamable_bytes && fit.placement.bytes <= limits.arena;
    if (can_stream_more && (usable == least || fit.placement.bytes <= arena)) {
      bytes = more;
    } else if (usable > least) {
      usable = std::max(least, usable - std::max(excess / 2, arena / 32));
    } else {
      break;
    }
  }
  return std::nullopt;
}

std::optional<Fit> Fitter::fastest(const Limits& limits) {
  const bool may_stay = meter_.peak(outline_.peak(), outline_.weight_bytes) <= limits.peak;
  if (may_stay && resident().is_within(limits)) return resident();
  std::optional<Fit> best;
  for (int64_t arena : promising_arenas(limits)) {
    std::optional<Fit> fit = stream_through(arena, limits);
    if (fit && (!best || fit->streaming.seconds < best->streaming.seconds)) best = std::move(fit);
  }
  return best;
}

}  // namespace tare::plan
