// Stands between a watched program and whoever started us, so that neither notices.
#pragma once

#include <signal.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tare::cli {

// Blocks the signals that it handles for the rest of the process's life, so make it before any
// thread.
class Supervisor {
 public:
  enum class Event : uint8_t { kNone, kSuspend, kEnd };

  // Runs a command, and adopts its orphans. One that cannot run ends with 126 or 127, as in a
  // shell.
  Supervisor(const std::vector<std::string>& command, bool output_to_stderr);
  // Follows a process that is not ours. A signal then ends the watch, and the process goes on.
  explicit Supervisor(int pid);

  Event wait(double seconds);

  int pid() const { return pid_; }
  // Of a command that has ended: 128 + N after signal N, and the peak of its largest process.
  std::optional<int> status() const { return status_; }
  int64_t largest_resident() const { return largest_resident_; }

 private:
  sigset_t block_signals();  // gives the mask as it was
  void reap();

  sigset_t signals_ = {};
  int pid_ = 0;
  bool is_ours_ = false;
  std::optional<int> status_;
  int64_t largest_resident_ = 0;
};

}  // namespace tare::cli
