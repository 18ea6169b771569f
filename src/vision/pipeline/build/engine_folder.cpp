#include "vision/pipeline/build/engine_folder.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/cache_folder.h"
#include "base/failure.h"
#include "base/units.h"

namespace tare::vision {
namespace {

using FileClock = std::filesystem::file_time_type::clock;

constexpr const char* kUsualCacheSize = "2GiB";
constexpr auto kTimeToLoad =
    std::chrono::minutes(1);  // for another process that has just found one

}  // namespace

std::filesystem::path engine_folder() {
  const std::filesystem::path folder = std::filesystem::path(cache_folder()) / "engines";
  std::error_code error;
  if (cache_folder().empty() || (std::filesystem::create_directories(folder, error), error)) {
    fail(ErrorCode::kSystem, "there is nowhere to keep engines ({}); set TARE_CACHE to a folder",
         error ? folder.string() + ": " + error.message() : "HOME is not set");
  }
  return folder;
}

void mark_as_used(const std::filesystem::path& engine) {
  std::error_code is_read_only;
  std::filesystem::last_write_time(engine, FileClock::now(), is_read_only);
}

void trim_engines(std::span<const std::string> needed) {
  const char* given = std::getenv("TARE_CACHE_SIZE");
  int64_t room = at_place("TARE_CACHE_SIZE", [&] {
    return parse_size(given != nullptr && *given != '\0' ? given : kUsualCacheSize);
  });
  std::error_code error;  // another process may be at the same work
  std::multimap<FileClock::time_point, std::filesystem::path, std::greater<>> latest_first;
  for (const auto& entry : std::filesystem::directory_iterator(engine_folder(), error)) {
    if (entry.path().extension() == ".tare")
      latest_first.emplace(entry.last_write_time(error), entry.path());
  }
  for (const auto& [used, path] : latest_first) {
    room -= static_cast<int64_t>(std::filesystem::file_size(path, error));
    if (room < 0 && used < FileClock::now() - kTimeToLoad &&
        std::count(needed.begin(), needed.end(), path.string()) == 0) {
      std::filesystem::remove(path, error);
    }
  }
}

}  // namespace tare::vision
