// Compiled kernels on disk, by content. Several builds may use one folder at the same time.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tare::cuda {

// Only ever an optimisation: a folder that cannot be written and a damaged entry are both misses.
class KernelCache {
 public:
  // Empty: $TARE_CACHE, else tare/ in the user's cache.
  explicit KernelCache(const std::string& folder);

  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view value) const;

 private:
  std::string path_of(std::string_view key) const;

  std::string folder_;
};

}  // namespace tare::cuda
