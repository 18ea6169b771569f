#pragma once

#include <string>

namespace tare {

// A name for a file of our own, which is removed with this object. It is under $TMPDIR, or else on
// a disk if possible, since /tmp is often memory.
class TemporaryPath {
 public:
  TemporaryPath();
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;
  ~TemporaryPath();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace tare
