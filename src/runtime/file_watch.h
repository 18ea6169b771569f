// Some engines read their weights from the file for as long as they run, and `cp` writes into it.
#pragma once

#include <atomic>

#include "engine/engine_file.h"

namespace tare {

class FileWatch {
 public:
  // Before any of the file is read.
  void start(const File& file);
  // Fails if the weights are no longer those that were loaded. One system call while the file is
  // untouched, and none once it is closed. Safe from several threads.
  void check(const EngineFile& engine);

 private:
  std::atomic<uint64_t> verified_ = 0;  // the time of the last write that left the weights sound
};

}  // namespace tare
