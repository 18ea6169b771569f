#include "base/cache_folder.h"

#include <cstdlib>

namespace tare {

std::string cache_folder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value == nullptr ? "" : value);
  };
  if (std::string own = variable("TARE_CACHE"); !own.empty()) return own;
  if (const std::string cache = variable("XDG_CACHE_HOME"); !cache.empty()) return cache + "/tare";
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + "/.cache/tare";
}

}  // namespace tare
