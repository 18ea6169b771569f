#include "base/inputs.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "base/failure.h"

namespace tare {
namespace {

// With the time, since a file system gives a deleted file's number to the next one.
struct InputIdentity {
  explicit InputIdentity(const struct stat& status)
      : device(status.st_dev),
        inode(status.st_ino),
        written(status.st_mtim.tv_sec * uint64_t{1'000'000'000} + status.st_mtim.tv_nsec) {}
  bool operator==(const InputIdentity&) const = default;

  uint64_t device;
  uint64_t inode;
  uint64_t written;
};

// Shared with children, which are what reads a model. Only the pages in use take memory.
struct InputList {
  static constexpr size_t kCapacity = 1 << 16;

  bool has(const InputIdentity& file) const {
    return std::count(files, files + std::min<size_t>(count, kCapacity), file) > 0;
  }

  std::atomic<size_t> count;
  InputIdentity files[kCapacity];
};

InputList* input_list = nullptr;

}  // namespace

void protect_inputs() {
  void* pages = mmap(nullptr, sizeof(InputList), PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  input_list = static_cast<InputList*>(pages);
}

void note_input(const struct stat& status) {
  const InputIdentity file(status);
  if (input_list == nullptr || input_list->has(file)) return;
  const size_t at = input_list->count++;
  if (at < InputList::kCapacity) input_list->files[at] = file;
}

void refuse_if_input(const std::string& path) {
  struct stat status = {};
  if (input_list == nullptr || stat(path.c_str(), &status) != 0) return;
  if (!input_list->has(InputIdentity(status))) return;
  fail(ErrorCode::kInvalidArgument, "writing {} would overwrite an input; choose another name",
       path);
}

}  // namespace tare
