#include "plan/memory/streaming.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <tuple>
#include <utility>

#include "base/units.h"
#include "engine/step_lists.h"
#include "plan/memory/arena.h"

namespace tare::plan {
namespace {

using Fetch = Streaming::Fetch;

constexpr int64_t kSmallestFetch = 16 * kKiB;
constexpr int kFurthestPrefetch = 64;  // steps

// Bytes of the arena that are free at each step.
class Room {
 public:
  Room(const Outline& outline, int64_t arena) {
    for (int64_t bytes : outline.live) free_.push_back(arena - bytes);
    // Nothing fetched is kept across one: the steps on its other side may not have run.
    for (int step : outline.control_steps) free_[step] = 0;
  }

  // Takes `bytes` at steps [begin, end), if all of them have it.
  bool take(int begin, int end, int64_t bytes) {
    const std::span steps(free_.begin() + begin, free_.begin() + end);
    if (std::any_of(steps.begin(), steps.end(), [&](int64_t left) { return left < bytes; })) {
      return false;
    }
    for (int64_t& left : steps) left -= bytes;
    return true;
  }

  bool take_each(const std::vector<int>& steps, int64_t bytes) {
    if (std::any_of(steps.begin(), steps.end(), [&](int step) { return free_[step] < bytes; })) {
      return false;
    }
    for (int step : steps) free_[step] -= bytes;
    return true;
  }

 private:
  std::vector<int64_t> free_;
};

// Joins fetches of one weight where it can stay between its readers, the shortest waits first.
// Those of one weight are adjacent, and in order.
void keep_between_readers(std::vector<Fetch>& fetches, Room& room) {
  std::vector<std::pair<int, int>> waits;  // steps, and the fetch that ends the wait
  for (int i = 1; i < fetches.size(); ++i) {
    if (fetches[i].buffer != fetches[i - 1].buffer) continue;
    waits.emplace_back(fetches[i].first - fetches[i - 1].last, i);
  }
  std::sort(waits.begin(), waits.end());
  std::vector<bool> stays(fetches.size());
  for (const auto& [steps, i] : waits) {
    stays[i] = room.take(fetches[i - 1].last + 1, fetches[i].first, fetches[i].bytes);
  }
  std::vector<Fetch> joined;
  for (size_t i = 0; i < fetches.size(); ++i) {
    if (!stays[i]) joined.push_back(fetches[i]);
    joined.back().last = fetches[i].last;
  }
  fetches = std::move(joined);
}

// Fetches end in order, so none starts before the one ahead of it.
void start_early(std::vector<Fetch>& fetches, Room& room) {
  int earliest = 0;
  for (Fetch& fetch : fetches) {
    earliest = std::max(earliest, fetch.first - kFurthestPrefetch);
    while (fetch.start > earliest && room.take(fetch.start - 1, fetch.start, fetch.bytes)) {
      --fetch.start;
    }
    earliest = fetch.start;
  }
}

// Plays a run through, to find how long it takes and which fetches hold it up.
void simulate(Streaming& streaming, const Outline& outline, const FetchModel& model) {
  std::vector<Fetch>& fetches = streaming.fetches;
  std::vector<double> ends(fetches.size());
  double now = 0;
  size_t started = 0;
  size_t awaited = 0;
  for (int step = 0; step < outline.seconds.size(); ++step) {
    for (; started < fetches.size() && fetches[started].start == step; ++started) {
      const double seconds = model.seconds(fetches[started].bytes);
      ends[started] = std::max(now, started > 0 ? ends[started - 1] : 0) + seconds;
      if (!model.overlaps) now += fetches[started].delay = seconds;
    }
    for (; awaited < started && fetches[awaited].first == step; ++awaited) {
      fetches[awaited].delay += std::max(0.0, ends[awaited] - now);
      now = std::max(now, ends[awaited]);
    }
    now += outline.seconds[step];
  }
  streaming.seconds = now;
}

// Large weights make for few fetches. Among equals, the multiples of the golden ratio spread the
// streamed ones evenly over the run, so that fetches always have some work to hide behind.
auto streaming_rank(const Outline::Weight& weight) {
  const uint32_t spread = static_cast<uint32_t>(weight.readers.front()) * 2654435769U;
  return std::tuple(weight.readers.size(), -weight.bytes, spread, weight.buffer);
}

// Makes the readers of a fetch read its slot, and returns the step that fills that.
Step redirect(Plan& plan, const Fetch& fetch, int number) {
  Buffer& stored = plan.program.buffers[fetch.buffer];
  stored.space = Space::kStreamed;
  const int64_t bytes = stored.bytes;
  Step step{.name = "fetch of " + stored.name,
            .sources = plan.program.steps[fetch.first].sources,
            .tactic = "fetch",
            .call = FetchCall{},
            .seconds = static_cast<float>(fetch.delay)};
  const int slot = plan.add_buffer({.name = stored.name, .bytes = bytes});
  step.views = {flat_view(fetch.buffer, bytes, false), flat_view(slot, bytes, true)};
  for (int index = fetch.first; index <= fetch.last; ++index) {
    Step& reader = plan.program.steps[index];
    for (View& view : reader.views) {
      if (view.buffer != fetch.buffer) continue;
      view.buffer = slot;
      reader.awaits = std::max(reader.awaits, number);
    }
  }
  return step;
}

}  // namespace

bool is_streamable(const Buffer& buffer) {
  return buffer.space == Space::kWeights && buffer.bytes >= kSmallestFetch;
}

int64_t Outline::peak() const {
  return live.empty() ? 0 : *std::max_element(live.begin(), live.end());
}

int64_t Outline::peak_when_streaming() const {
  std::vector<int64_t> fuller = live;
  int64_t most = peak();
  for (const Weight& weight : weights) {
    for (int step : weight.readers) most = std::max(most, fuller[step] += weight.bytes);
  }
  return most;
}

Outline outline_of(const Program& program) {
  Outline outline{.blocks = arena_blocks(program)};
  outline.live = live_bytes(outline.blocks, static_cast<int>(program.steps.size()));
  std::vector<std::vector<int>> readers(program.buffers.size());
  for (int index = 0; index < program.steps.size(); ++index) {
    outline.seconds.push_back(program.steps[index].seconds);
    if (is_control(program.steps[index])) outline.control_steps.push_back(index);
    for (const View& view : program.steps[index].views) {
      std::vector<int>& steps = readers[view.buffer];
      if (steps.empty() || steps.back() != index) steps.push_back(index);
    }
  }
  for (int number = 0; number < program.buffers.size(); ++number) {
    const Buffer& buffer = program.buffers[number];
    const int64_t bytes = round_up(buffer.bytes, buffer_alignment(program.target));
    if (buffer.space == Space::kWeights) outline.weight_bytes += bytes;
    if (!is_streamable(buffer)) continue;
    outline.streamable_bytes += bytes;
    outline.weights.push_back({number, bytes, std::move(readers[number])});
  }
  std::sort(outline.weights.begin(), outline.weights.end(),
            [](const auto& a, const auto& b) { return streaming_rank(a) < streaming_rank(b); });
  return outline;
}

FetchModel FetchModel::of(const Program& header) {
  constexpr double kFileBandwidth = 8e9;  // of reading a cached file through a staging buffer
  const Target& target = header.target;
  if (target.device == Device::kCpu) return {target.fetch_bandwidth, 10e-6, false};
  if (header.streams_from_host) return {target.fetch_bandwidth, 4e-6, true};
  // A board's page cache is the very memory that its budget says is scarce.
  if (target.gpu.shared_ram && target.storage_bandwidth > 0) {
    return {target.storage_bandwidth, 300e-6, true, true};
  }
  return {std::min(target.fetch_bandwidth, kFileBandwidth), 30e-6, true};
}

std::optional<Streaming> plan_streaming(const Outline& outline, int64_t bytes, int64_t arena,
                                        const FetchModel& model) {
  if (outline.peak() > arena) return std::nullopt;
  Room room(outline, arena);
  Streaming streaming;
  std::vector<Fetch>& fetches = streaming.fetches;
  for (const Outline::Weight& weight : outline.weights) {
    if (streaming.streamed_bytes >= bytes) break;
    if (!room.take_each(weight.readers, weight.bytes)) continue;
    streaming.streamed_bytes += weight.bytes;
    for (int step : weight.readers)
      fetches.push_back({weight.buffer, weight.bytes, step, step, step});
  }
  if (streaming.streamed_bytes < bytes) return std::nullopt;
  keep_between_readers(fetches, room);
  std::stable_sort(fetches.begin(), fetches.end(),
                   [](const Fetch& a, const Fetch& b) { return a.first < b.first; });
  if (model.overlaps) start_early(fetches, room);
  for (const Fetch& fetch : fetches) streaming.fetched_bytes += fetch.bytes;
  simulate(streaming, outline, model);
  return streaming;
}

std::vector<Block> blocks_with(const Outline& outline, const Streaming& streaming) {
  std::vector<Block> blocks = outline.blocks;
  for (const Fetch& fetch : streaming.fetches) {
    blocks.push_back({fetch.start, fetch.last, fetch.bytes});
  }
  return blocks;
}

void apply_streaming(Plan& plan, const Streaming& streaming) {
  const std::vector<Fetch>& fetches = streaming.fetches;
  std::vector<Step> fetch_steps;
  for (int i = 0; i < fetches.size(); ++i) {
    fetch_steps.push_back(redirect(plan, fetches[i], fetches[i].start + i));
  }
  std::vector<Step> steps = std::exchange(plan.program.steps, {});
  std::vector<Plan::Origin> origins = std::exchange(plan.origins, {});
  for (size_t index = 0, next = 0; index < steps.size(); ++index) {
    for (; next < fetches.size() && fetches[next].start == index; ++next) {
      plan.program.steps.push_back(std::move(fetch_steps[next]));
      plan.origins.push_back({origins[index].node});
    }
    plan.program.steps.push_back(std::move(steps[index]));
    plan.origins.push_back(std::move(origins[index]));
  }
  mark_lifetimes(plan);
}

}  // namespace tare::plan
