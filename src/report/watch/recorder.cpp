#include "report/watch/recorder.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "base/process.h"
#include "base/units.h"

namespace tare::report {
namespace {

using Sample = Recording::Sample;
using Census = Recording::Census;
using Jump = Recording::Jump;

// A census and a device reading take locks that the program may want. Each is followed by a rest of
// this many times its own length.
constexpr double kCensusRest = 20;
constexpr double kDeviceRest = 50;
constexpr double kSavedRest = 2;      // seconds; lets censuses follow each other after a quiet time
constexpr double kLongestJump = 0.5;  // seconds; a longer climb is told in parts
constexpr double kLongestQuiet = 2;   // between censuses

template <class Body>
double seconds_for(clockid_t clock, Body&& body) {
  timespec start = {};
  timespec end = {};
  clock_gettime(clock, &start);
  body();
  clock_gettime(clock, &end);
  return (end.tv_sec - start.tv_sec) + 1e-9 * (end.tv_nsec - start.tv_nsec);
}

bool is_jump(const Sample& from, const Sample& to) {
  const auto moved = [](int64_t a, int64_t b) {
    return std::abs(b - a) >= std::max(4 * kMiB, a / 100);
  };
  return moved(from.host, to.host) || moved(from.device, to.device);
}

Sample highest(const Sample& first, const Sample& second) {
  return {first.time, std::max(first.host, second.host), std::max(first.device, second.device)};
}

Census census_of(const std::string& root, const std::vector<ProcessSize>& sizes) {
  Census census;
  for (const ProcessSize& size : sizes) {
    auto holdings =
        parse_mappings(read_kernel_file(fmt::format("{}/proc/{}/smaps", root, size.pid)));
    if (holdings.empty())
      holdings[{"other", "mappings that could not be read"}] = {size.resident, size.resident};
    Census::Process& process = census.processes[size.pid] = {{}, size.name, size.resident};
    for (const auto& [holder, holding] : holdings) {
      Census::Entry& entry = census.holders[holder];
      for (Holding* sum : std::initializer_list<Holding*>{&entry, &process}) {
        sum->resident += holding.resident;
        sum->proportional += holding.proportional;
      }
      // The proportional size alone would leave out what is shared with strangers.
      entry.once = std::max({entry.once, holding.resident, entry.proportional});
    }
  }
  for (const auto& [holder, entry] : census.holders) census.at.host += entry.once;
  return census;
}

// A process that ends meanwhile has no mappings to read, and leaves its share of the pages to those
// that are read later. Either would count shared pages twice, so the rest are counted again.
Census census_of_survivors(const std::string& root, ProcessTree& tree,
                           std::vector<ProcessSize> sizes) {
  for (;;) {
    Census census = census_of(root, sizes);
    std::set<int> alive;
    for (const ProcessSize& size : tree.sizes()) alive.insert(size.pid);
    const auto has_ended = [&](const ProcessSize& size) { return !alive.contains(size.pid); };
    if (std::erase_if(sizes, has_ended) == 0) return census;
  }
}

Jump jump_between(const Census& before, const Census& now) {
  constexpr size_t kMostChanges = 12;
  std::map<Holder, int64_t> changes;
  for (const auto& [holder, entry] : before.holders) changes[holder] -= entry.once;
  for (const auto& [holder, entry] : now.holders) changes[holder] += entry.once;

  Jump jump{before.at, now.at, {changes.begin(), changes.end()}};
  std::stable_sort(jump.changes.begin(), jump.changes.end(), [](const auto& a, const auto& b) {
    return std::abs(a.second) > std::abs(b.second);
  });
  for (const auto& [holder, bytes] : jump.changes) {
    if (holder.kind == "library" && !before.holders.contains(holder)) jump.loaded.push_back(holder);
  }
  std::erase_if(jump.changes,
                [](const auto& change) { return std::abs(change.second) < kMiB / 2; });
  if (jump.changes.size() > kMostChanges) jump.changes.resize(kMostChanges);
  return jump;
}

}  // namespace

int64_t Jump::size() const {
  return std::abs(to.host - from.host) + std::abs(to.device - from.device);
}

Recorder::Recorder(const std::string& root, int pid, int guardian)
    : root_(root), tree_(root, pid, guardian), meter_(root) {
  recording_.device_method = meter_.method();
  recording_.device_meaning = meter_.meaning();
}

bool Recorder::sample(double time) {
  const std::vector<ProcessSize> sizes = tree_.sizes();
  if (sizes.empty()) return false;
  Sample sample{time, host_bytes(sizes), latest_.device};
  if (time >= next_device_read_) {
    next_device_read_ =
        time + kDeviceRest * seconds_for(CLOCK_MONOTONIC, [&] { read_device(sizes, sample); });
  }
  // A new high may be gone before it settles. There can be few of them, so they need not wait.
  const bool is_new_high = sample.host > highest_counted_ * 5 / 4 + 16 * kMiB;
  if ((is_census_due(sizes, sample) && time >= next_census_) || is_new_high) {
    highest_counted_ = std::max(highest_counted_, sample.host);
    const double cost = seconds_for(CLOCK_THREAD_CPUTIME_ID, [&] { take_census(sizes, sample); });
    next_census_ = std::max(next_census_, time - kSavedRest) + kCensusRest * cost;
  }
  recording_.host_peak = std::max(recording_.host_peak, sample.host);
  recording_.seconds = time;
  keep(latest_ = sample);
  return true;
}

// Sizes cannot simply be added, since a forked worker shares most of its pages. So this is the last
// census and what each process has gained since.
int64_t Recorder::host_bytes(const std::vector<ProcessSize>& sizes) {
  std::map<int, ProcessSize> seen;
  int64_t bytes = census_.at.host;
  int64_t largest = 0;
  for (const auto& [pid, process] : census_.processes) bytes -= process.proportional;
  for (const ProcessSize& size : sizes) {
    const ProcessSize& first = seen[size.pid] =
        first_seen_.try_emplace(size.pid, size).first->second;
    if (size.high_water > first.high_water) {  // a peak between two samples
      recording_.host_peak = std::max(recording_.host_peak, size.high_water);
    }
    const auto counted = census_.processes.find(size.pid);
    const int64_t own = counted == census_.processes.end()
                            ? size.resident - first.resident
                            : size.resident - counted->second.size + counted->second.proportional;
    bytes += std::max<int64_t>(own, 0);
    largest = std::max(largest, size.resident);
  }
  first_seen_ = std::move(seen);
  return sizes.size() == 1 ? largest : std::max(bytes, largest);
}

void Recorder::read_device(const std::vector<ProcessSize>& sizes, Sample& sample) {
  std::set<int> pids;
  for (const ProcessSize& size : sizes) pids.insert(size.pid);
  const std::optional<int64_t> bytes = meter_.read(pids, maps_driver_);
  sample.device = bytes.value_or(0);
  recording_.device_peak = std::max(recording_.device_peak, bytes);
  recording_.device_method = meter_.method();
  recording_.device_meaning = meter_.meaning();
}

bool Recorder::is_census_due(const std::vector<ProcessSize>& sizes, const Sample& sample) {
  const auto is_counted = [&](const ProcessSize& size) {
    return census_.processes.contains(size.pid);
  };
  const bool is_same_tree = sizes.size() == census_.processes.size() &&
                            std::all_of(sizes.begin(), sizes.end(), is_counted);
  if (!is_same_tree) return true;
  if (!is_jump(census_.at, sample)) {
    moving_since_ = -1;
    return sample.time >= census_.at.time + kLongestQuiet;
  }
  if (moving_since_ < 0) moving_since_ = latest_.time;
  const bool has_settled =
      std::abs(sample.host - latest_.host) < kMiB / 4 && sample.device == latest_.device;
  return has_settled || sample.time >= moving_since_ + kLongestJump;
}

void Recorder::take_census(const std::vector<ProcessSize>& sizes, Sample& sample) {
  Census census = census_of_survivors(root_, tree_, sizes);
  if (census.processes.empty()) return;
  census.at.time = sample.time;
  census.at.device = sample.device;
  if (sizes.size() > 1) sample.host = census.at.host;

  if (!census_.processes.empty() && is_jump(census_.at, census.at)) {
    Jump jump = jump_between(census_, census);
    jump.from.time = std::max(jump.from.time, moving_since_ < 0 ? latest_.time : moving_since_);
    keep(std::move(jump));
  }
  int64_t proportional = 0;
  for (const auto& [holder, entry] : census.holders) {
    proportional += entry.proportional;
    maps_driver_ |= holder.name.starts_with("/dev/nvidia");
  }
  recording_.proportional_peak = std::max(recording_.proportional_peak, proportional);
  if (census.at.host >= recording_.fullest.at.host) recording_.fullest = census;
  census_ = std::move(census);
  moving_since_ = -1;
}

void Recorder::keep(const Sample& sample) {
  std::vector<Sample>& samples = recording_.samples;
  if (samples_in_last_++ % samples_in_one_ != 0) {
    samples.back() = highest(samples.back(), sample);
    return;
  }
  if (samples.size() == kMostSamples) {
    for (int i = 0; i < kMostSamples / 2; ++i)
      samples[i] = highest(samples[2 * i], samples[2 * i + 1]);
    samples.resize(kMostSamples / 2);
    samples_in_one_ *= 2;
  }
  samples.push_back(sample);
  samples_in_last_ = 1;
}

void Recorder::keep(Jump jump) {
  std::vector<Jump>& jumps = recording_.jumps;
  jumps.push_back(std::move(jump));
  if (jumps.size() <= kMostJumps) return;
  jumps.erase(std::min_element(jumps.begin(), jumps.end(),
                               [](const Jump& a, const Jump& b) { return a.size() < b.size(); }));
}

}  // namespace tare::report
