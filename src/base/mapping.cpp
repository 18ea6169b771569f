#include "base/mapping.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <mutex>

#include "base/failure.h"
#include "base/units.h"

namespace tare {
namespace {

// A signal handler walks the list, so entries are reused and never freed.
struct Mapping {
  std::atomic<const File*> file = nullptr;  // null while it is free
  std::atomic<std::byte*> start = nullptr;
  std::atomic<int64_t> bytes = 0;
  std::atomic<bool> lost = false;
  Mapping* next = nullptr;
};

std::atomic<Mapping*> mappings = nullptr;
struct sigaction earlier_action = {};

void on_bus_error(int number, siginfo_t* info, void* context) {
  const auto* address = static_cast<std::byte*>(info->si_addr);
  for (Mapping* one = mappings; one != nullptr && info->si_code > 0; one = one->next) {
    std::byte* start = one->start;
    if (start == nullptr || address < start || address >= start + one->bytes) continue;
    one->lost = true;
    constexpr int kZeros = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS;
    if (mmap(start, one->bytes, PROT_READ, kZeros, -1, 0) != MAP_FAILED) return;
  }
  if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
    sigaction(number, &earlier_action, nullptr);
    raise(number);
  } else if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(number, info, context);
  } else {
    earlier_action.sa_handler(number);
  }
}

Mapping& free_mapping(const File& file) {
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action = {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, &earlier_action);
  });
  for (Mapping* one = mappings; one != nullptr; one = one->next) {
    const File* none = nullptr;
    if (one->file.compare_exchange_strong(none, &file)) return *one;
  }
  auto* added = new Mapping{.file = &file, .next = mappings};
  while (!mappings.compare_exchange_weak(added->next, added)) {
  }
  return *added;
}

}  // namespace

std::shared_ptr<std::byte> map_file(const File& file, int64_t offset, int64_t bytes) {
  Mapping& mapping = free_mapping(file);
  void* start =
      mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file.descriptor(), offset);
  if (start == MAP_FAILED) {
    mapping.file = nullptr;
    fail(errno == ENOMEM ? ErrorCode::kDoesNotFit : ErrorCode::kSystem, "cannot map {} of {}: {}",
         size_text(bytes), file.path(), std::strerror(errno));
  }
  mapping.bytes = bytes;
  mapping.start = static_cast<std::byte*>(start);
  return {mapping.start.load(), [&mapping](std::byte* pages) {
            mapping.start = nullptr;
            munmap(pages, mapping.bytes);
            mapping.lost = false;
            mapping.file = nullptr;
          }};
}

bool has_lost_mapping(const File& file) {
  for (const Mapping* one = mappings; one != nullptr; one = one->next) {
    if (one->file == &file && one->lost) return true;
  }
  return false;
}

}  // namespace tare
