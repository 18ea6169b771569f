#include "base/process.h"

#include <fmt/core.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "base/numbers.h"
#include "base/units.h"

namespace tare {
namespace {

// Nothing for "max" or an empty text.
std::optional<int64_t> first_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() ? std::optional(value) : std::nullopt;
}

int64_t own_status(const std::string& key) {
  return number_after(read_kernel_file("/proc/self/status"), key).value_or(0) * kKiB;
}

// The folders of the process's cgroups under a controller, and of all above them, in both versions
// of cgroups. A container sees only the top ones.
std::vector<std::string> cgroup_folders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  const std::string text = read_kernel_file(root + "/proc/self/cgroup");
  for (size_t begin = 0, end = 0; (end = text.find('\n', begin)) != text.npos; begin = end + 1) {
    const size_t first = text.find(':', begin);  // "4:memory:/a/b", or "0::/a/b" in version 2
    const size_t second = first < end ? text.find(':', first + 1) : end;
    if (second >= end) continue;
    const std::string names = text.substr(first + 1, second - first - 1);
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == names.npos) continue;
    const std::string top = root + "/sys/fs/cgroup" + (names.empty() ? "" : "/" + controller);
    std::string path = text.substr(second + 1, end - second - 1);
    for (; path.size() > 1 && path[0] == '/'; path.resize(path.rfind('/'))) {
      folders.push_back(top + path + "/");
    }
    folders.push_back(top + "/");
  }
  return folders;
}

std::optional<FreeMemory> left_in_cgroup(const std::string& folder) {
  const auto number = [&](const char* name) {
    return first_number(read_kernel_file(folder + name));
  };
  const std::string stat = read_kernel_file(folder + "memory.stat");
  const bool is_v2 = !number("memory.limit_in_bytes");
  // Above memory.high a group crawls. In version 1 only the statistics tell of a limit on a parent
  // that a container cannot see.
  std::optional<int64_t> limit;
  for (const std::optional<int64_t> one :
       {number("memory.max"), number("memory.high"), number("memory.limit_in_bytes"),
        number_after(stat, "hierarchical_memory_limit ")}) {
    if (one && (!limit || one < limit)) limit = one;
  }
  if (!limit) return {};
  const int64_t used = number(is_v2 ? "memory.current" : "memory.usage_in_bytes").value_or(0);
  const auto line = [&](const std::string& name) {
    return number_after(stat, (is_v2 ? "" : "total_") + name + " ").value_or(0);
  };
  // Cached files count as used, but make way unless somebody has them mapped. Shared memory counts
  // as mapped too, but is not among the files.
  const int64_t mapped =
      std::max<int64_t>(line(is_v2 ? "file_mapped" : "mapped_file") - line("shmem"), 0);
  const int64_t spare = std::max<int64_t>(line("active_file") + line("inactive_file") - mapped, 0);
  return FreeMemory{*limit - std::clamp<int64_t>(used - spare, 0, *limit),
                    fmt::format("under the cgroup's limit of {}", size_text(*limit))};
}

std::optional<int64_t> cores_of_cgroup(const std::string& folder) {
  std::string text = read_kernel_file(folder + "cpu.max");  // "QUOTA PERIOD"
  if (text.empty()) {
    text = read_kernel_file(folder + "cpu.cfs_quota_us") + " " +
           read_kernel_file(folder + "cpu.cfs_period_us");
  }
  const int64_t quota = first_number(text).value_or(0);
  const int64_t period = first_number(text.substr(text.find(' ') + 1)).value_or(0);
  return quota > 0 && period > 0 ? std::optional(ceil_div(quota, period)) : std::nullopt;
}

}  // namespace

std::string read_kernel_file(const std::string& path) {
  std::string text;
  const auto close = [](std::FILE* stream) { std::fclose(stream); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"));
  if (!file) return text;
  std::array<char, 4096> piece = {};
  for (size_t got = 0; (got = std::fread(piece.data(), 1, piece.size(), file.get())) > 0;) {
    text.append(piece.data(), got);
  }
  return text;
}

std::optional<int64_t> number_after(const std::string& text, const std::string& key) {
  const size_t at = ("\n" + text).find("\n" + key);
  if (at == std::string::npos) return {};
  return first_number(std::string_view(text).substr(at + key.size()));
}

int64_t resident_bytes() { return own_status("VmRSS:"); }
int64_t peak_resident_bytes() { return own_status("VmHWM:"); }

int fork_count() {
  static int count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

int64_t available_bytes(const std::string& root) {
  const auto kib = number_after(read_kernel_file(root + "/proc/meminfo"), "MemAvailable:");
  return kib ? *kib * kKiB : std::numeric_limits<int64_t>::max();  // with no /proc, let it try
}

FreeMemory free_memory(const std::string& root) {
  FreeMemory least = {available_bytes(root), "on this machine"};
  for (const std::string& folder : cgroup_folders(root, "memory")) {
    const std::optional<FreeMemory> left = left_in_cgroup(folder);
    if (left && left->bytes < least.bytes) least = *left;
  }
  return least;
}

int usable_cores(const std::string& root) {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  for (const std::string& folder : cgroup_folders(root, "cpu")) {
    cores = std::min(cores, cores_of_cgroup(folder).value_or(cores));
  }
  return static_cast<int>(std::clamp<int64_t>(cores, 1, CPU_SETSIZE));
}

}  // namespace tare
