// Doing work in another process, so that it leaves no mark on this one's memory.
#pragma once

#include <functional>
#include <string>

namespace tare::cli {

// Gives what `work` returns in a child process, or fails as it fails. This process must have one
// thread.
std::string run_in_child(const std::function<std::string()>& work);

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

}  // namespace tare::cli
