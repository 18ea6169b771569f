#include "runtime/file_watch.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "base/failure.h"
#include "base/mapping.h"
#include "base/units.h"

namespace tare {
namespace {

struct Stamp {
  int64_t size;
  uint64_t written;  // nanoseconds
};

Stamp stamp_of(const File& file) {
  struct stat status = {};
  if (fstat(file.descriptor(), &status) != 0) {
    fail(ErrorCode::kSystem, "cannot read {}: {}", file.path(), std::strerror(errno));
  }
  return {status.st_size, status.st_mtim.tv_sec * uint64_t{1'000'000'000} + status.st_mtim.tv_nsec};
}

void verify_weights(const EngineFile& engine) {
  std::vector<std::byte> buffer(64 * kKiB);
  read_section(*engine.file, engine.weights, buffer, {});
  read_section(*engine.file, engine.streamed, buffer, {});
}

}  // namespace

void FileWatch::start(const File& file) { verified_ = stamp_of(file).written; }

void FileWatch::check(const EngineFile& engine) {
  if (!engine.file) return;
  const Stamp now = stamp_of(*engine.file);
  const bool is_whole = now.size == engine.file->size() && !has_lost_mapping(*engine.file);
  if (is_whole && now.written == verified_) return;
  // It may have been touched, or written over with the same bytes.
  if (!is_whole || !guarded([&] { verify_weights(engine); })) {
    fail(
        "{} was written over while in use. Load it again. To replace an engine that is running, "
        "rename the new file over it, as `mv` does.",
        engine.file->path());
  }
  verified_ = now.written;
}

}  // namespace tare
