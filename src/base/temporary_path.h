#pragma once

#include <string>

namespace tare {

constexpr const char* kOwnDescriptors = "/proc/self/fd/";

// A path, good in this process and those that it forks, to a private file that is in no folder and
// so goes however the process ends. Its space is under $TMPDIR, or else on a disk if possible,
// since /tmp is often memory.
class TemporaryPath {
 public:
  TemporaryPath();
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;
  ~TemporaryPath();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  int descriptor_ = -1;
};

}  // namespace tare
