#include "cuda/compile/kernel_cache.h"

#include <sys/stat.h>
#include <xxhash.h>

#include "base/cache_folder.h"
#include "base/failure.h"
#include "base/file.h"
#include "base/units.h"

namespace tare::cuda {
namespace {

constexpr int64_t kLargestEntry = 64 * kMiB;
constexpr size_t kDigestLength = 32;

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// It covers the key too, so that a file under another's name is not believed.
std::string checksum(std::string_view key, std::string_view value) {
  return digest(digest(key).append(value));
}

void make_folders(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), 0777);
  }
}

}  // namespace

KernelCache::KernelCache(const std::string& folder)
    : folder_(folder.empty() ? cache_folder() : folder) {}

std::string KernelCache::path_of(std::string_view key) const {
  return fmt::format("{}/{}.kernel", folder_, digest(key));
}

std::optional<std::string> KernelCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const Result<std::string> entry = guarded([&] { return read_file(path_of(key), kLargestEntry); });
  if (!entry || entry->size() < kDigestLength) return std::nullopt;
  std::string value = entry->substr(kDigestLength);
  if (!entry->starts_with(checksum(key, value))) return std::nullopt;
  return value;
}

void KernelCache::store(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  make_folders(folder_);
  (void)guarded(
      [&] { write_file(path_of(key), checksum(key, value).append(value), NewFile::Role::kCache); });
}

}  // namespace tare::cuda
