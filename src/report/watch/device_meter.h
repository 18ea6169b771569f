// Other processes' GPU memory, by the best method that the machine offers.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace tare::report {

class DeviceMeter {
 public:
  // `root` comes before every path, so that a test can stage /proc and /sys.
  explicit DeviceMeter(std::string root);

  // Nothing where there is no way to tell. `maps_driver` says whether they have opened a GPU.
  std::optional<int64_t> read(const std::set<int>& pids, bool maps_driver);

  std::string_view method() const;  // one word
  std::string_view meaning() const;

 private:
  enum class Method : uint8_t { kNone, kNvml, kNvmlNewcomers, kNvmap, kNvmapTotal, kSystem };

  int64_t system_figure() const;
  int64_t read_nvmap(const std::set<int>& pids) const;
  int64_t read_nvml(const std::set<int>& pids, bool maps_driver);

  std::string root_;
  Method method_ = Method::kNone;
  int64_t baseline_ = 0;     // of a system figure
  std::set<int> strangers_;  // on the GPU before the watch began
  bool was_listed_ = false;  // NVML knows the processes by the numbers that we do
};

}  // namespace tare::report
