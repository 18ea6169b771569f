#include "report/watch/device_meter.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>

#include "base/process.h"
#include "base/units.h"
#include "cuda/runtime/nvml.h"
#include "report/scan.h"

namespace tare::report {
namespace {

constexpr const char* kNvmapClients = "/sys/kernel/debug/nvmap/iovmm/clients";

// In the order of DeviceMeter::Method.
constexpr auto kMethods = std::to_array<std::array<std::string_view, 2>>({
    {"none", "GPU memory was not measured: this machine has neither NVML nor nvmap."},
    {"nvml", "Device memory is NVML's figure for these processes, as in nvidia-smi."},
    {"nvml-newcomers",
     "Device memory is NVML's figure for the processes that came onto the GPU meanwhile, since "
     "this "
     "container hides which they are. Another job that started then would count too."},
    {"nvmap",
     "Device memory is nvmap's figure for these processes. It is the same RAM as the host's, and a "
     "page can count in both, so do not add them."},
    {"nvmap-total",
     "Device memory is the rise in the whole system's NvMapMemUsed, so other processes count. Run "
     "as root for nvmap's figure for each process."},
    {"system",
     "Device memory is the rise in the whole system's used RAM, so it includes the host figure and "
     "other processes. Run as root for nvmap's figure for each process."},
});

// NVML lists no processes on Jetsons before Thor (tegra264).
bool is_jetson_without_nvml(const std::string& root) {
  const std::string board = read_kernel_file(root + "/proc/device-tree/compatible");
  const bool is_jetson =
      contains(board, "nvidia,tegra") || access((root + "/dev/nvmap").c_str(), F_OK) == 0;
  return is_jetson && !contains(board, "tegra264");
}

}  // namespace

DeviceMeter::DeviceMeter(std::string root) : root_(std::move(root)) {
  if (!read_kernel_file(root_ + kNvmapClients).empty()) {
    method_ = Method::kNvmap;
  } else if (is_jetson_without_nvml(root_)) {
    const bool has_total = contains(read_kernel_file(root_ + "/proc/meminfo"), "NvMapMemUsed:");
    method_ = has_total ? Method::kNvmapTotal : Method::kSystem;
    baseline_ = system_figure();
  } else if (const auto users = cuda::device_users()) {
    method_ = Method::kNvml;
    for (const cuda::DeviceUser& user : *users) strangers_.insert(user.pid);
  }
}

std::string_view DeviceMeter::method() const { return kMethods[static_cast<int>(method_)][0]; }
std::string_view DeviceMeter::meaning() const { return kMethods[static_cast<int>(method_)][1]; }

std::optional<int64_t> DeviceMeter::read(const std::set<int>& pids, bool maps_driver) {
  switch (method_) {
    case Method::kNone: return std::nullopt;
    case Method::kNvml:
    case Method::kNvmlNewcomers: return read_nvml(pids, maps_driver);
    case Method::kNvmap: return read_nvmap(pids);
    default: return std::max<int64_t>(system_figure() - baseline_, 0);
  }
}

int64_t DeviceMeter::system_figure() const {
  const std::string text = read_kernel_file(root_ + "/proc/meminfo");
  const auto field = [&](const char* key) { return number_after(text, key).value_or(0) * kKiB; };
  if (method_ == Method::kNvmapTotal) return field("NvMapMemUsed:");
  return field("MemTotal:") - field("MemFree:") - field("Buffers:") - field("Cached:");
}

// Rows are "client process pid sizeK", and the name of a process may hold spaces.
int64_t DeviceMeter::read_nvmap(const std::set<int>& pids) const {
  const std::string text = read_kernel_file(root_ + kNvmapClients);
  int64_t bytes = 0;
  for (const std::string_view line : split(text, "\n")) {
    std::vector<std::string_view> words = split(line, " ");
    std::erase(words, "");
    if (words.size() < 4) continue;
    const auto pid = scan(words[words.size() - 2], "#");
    const auto size = scan(words.back(), "#K");
    if (pid && size && pids.contains((*pid)[0])) bytes += (*size)[0] * kKiB;
  }
  return bytes;
}

int64_t DeviceMeter::read_nvml(const std::set<int>& pids, bool maps_driver) {
  int64_t own = 0;
  int64_t newcomers = 0;
  for (const auto& [pid, bytes] : cuda::device_users().value_or(std::vector<cuda::DeviceUser>())) {
    if (pids.contains(pid)) {
      own += bytes;
    } else if (!strangers_.contains(pid) &&
               access(fmt::format("{}/proc/{}", root_, pid).c_str(), F_OK) != 0) {
      newcomers += bytes;
    }
  }
  was_listed_ |= own > 0;
  if (was_listed_) method_ = Method::kNvml;
  if (was_listed_ || !maps_driver || newcomers == 0) return own;
  method_ = Method::kNvmlNewcomers;
  return newcomers;
}

}  // namespace tare::report
