#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/failure.h"
#include "base/inputs.h"
#include "base/temporary_path.h"
#include "base/units.h"

namespace tare {
namespace {

[[noreturn]] void fail_to_write(const std::string& path) {
  if (path.starts_with(kOwnDescriptors)) {
    fail(ErrorCode::kSystem, "cannot write a temporary file: {}; set TMPDIR to a folder with room",
         std::strerror(errno));
  }
  fail(ErrorCode::kSystem, "cannot write {}: {}", path, std::strerror(errno));
}

bool write_all(int descriptor, int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return false;
    bytes = bytes.subspan(count);
    offset += count;
  }
  return true;
}

// Renaming over a link would replace the link, not the file behind it.
std::string behind_links(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : path;
}

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash + 1);
}

std::string unused_name(const std::string& path) {
  static std::atomic<int> count = 0;
  std::string name;
  do {
    name = fmt::format("{}/.tare-{}-{}.part", folder_of(path), getpid(), count++);
  } while (access(name.c_str(), F_OK) == 0);
  return name;
}

// A new name outlasts a power cut only once its folder is on the disk. The file is whole either
// way.
void sync_folder(const std::string& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

// Where the group cannot be kept, another one does not get its rights.
void copy_permissions(const std::string& from, const struct stat& status, int to) {
  constexpr const char* kAcl = "system.posix_acl_access";
  const bool same_group =
      fchown(to, status.st_uid, status.st_gid) == 0 || fchown(to, -1, status.st_gid) == 0;
  char acl[4096];
  const ssize_t bytes = same_group ? getxattr(from.c_str(), kAcl, acl, sizeof acl) : 0;
  bytes > 0 ? fsetxattr(to, kAcl, acl, bytes, 0) : fremovexattr(to, kAcl);
  fchmod(to, status.st_mode & (same_group ? 0777 : 0707));
}

}  // namespace

// O_NONBLOCK keeps a named pipe from hanging the open; it means nothing for a regular file.
File::File(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail("cannot open {}: {}", path_, std::strerror(errno));
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail("{} is {}", path_,
         S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  }
  size_ = status.st_size;
  note_input(status);
}

File::File(std::string name, std::span<const std::byte> bytes)
    : path_(std::move(name)),
      descriptor_(memfd_create("tare", MFD_CLOEXEC)),
      size_(std::ssize(bytes)) {
  if (descriptor_ >= 0 && write_all(descriptor_, 0, bytes)) return;
  const int cause = errno;
  if (descriptor_ >= 0) close(descriptor_);
  fail(ErrorCode::kSystem, "cannot hold {} of {} in memory: {}", size_text(size_), path_,
       std::strerror(cause));
}

File::~File() { close(descriptor_); }

void File::read(int64_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const ssize_t count = pread(descriptor_, to.data(), to.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(ErrorCode::kSystem, "cannot read {}: {}", path_, std::strerror(errno));
    if (count == 0) {
      fail("{} is cut short: {} more bytes were expected at byte {}", path_, to.size(), offset);
    }
    to = to.subspan(count);
    offset += count;
  }
}

std::string read_file(const std::string& path, int64_t limit) {
  const File file(path);
  if (file.size() > limit) {
    fail("{} is {}; the limit for such a file is {}", path, size_text(file.size()),
         size_text(limit));
  }
  std::string content(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(content)));
  return content;
}

NewFile::NewFile(std::string path, Role role) : path_(behind_links(path)) {
  struct stat status = {};
  const bool replaces = stat(path_.c_str(), &status) == 0;
  if (replaces && !S_ISREG(status.st_mode)) {
    fail("cannot write {}: it is {}", std::move(path),
         S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  if (replaces && path_.starts_with(kOwnDescriptors)) {
    in_place_ = true;
    descriptor_ = open(path_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (descriptor_ < 0) fail_to_write(path_);
    return;
  }
  if (role == Role::kOutput) refuse_if_input(path);
  const mode_t mode = replaces ? 0600 : 0666;
  // A file with no name leaves nothing behind if the process is killed. Naming it needs /proc.
  if (access(kOwnDescriptors, X_OK) == 0) {
    descriptor_ = open(folder_of(path_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  }
  if (descriptor_ < 0) {
    temporary_ = unused_name(path_);
    descriptor_ = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
  }
  if (descriptor_ < 0) fail_to_write(path_);
  if (replaces) copy_permissions(path_, status, descriptor_);
}

NewFile::~NewFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void NewFile::write(std::span<const std::byte> bytes) { write_at(size_, bytes); }

void NewFile::write_at(int64_t offset, std::span<const std::byte> bytes) {
  if (!write_all(descriptor_, offset, bytes)) fail_to_write(path_);
  size_ = std::max(size_, offset + std::ssize(bytes));
}

void NewFile::flush() {
  if (in_place_) return;
  if (fdatasync(descriptor_) != 0 && errno != EINVAL) fail_to_write(path_);
  if (temporary_.empty()) {
    const std::string name = unused_name(path_);
    const std::string self = kOwnDescriptors + std::to_string(descriptor_);
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_to_write(path_);
    }
    temporary_ = name;
  }
}

void NewFile::commit() {
  if (in_place_) return;
  flush();
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
  temporary_.clear();
  sync_folder(folder_of(path_));
}

void write_file(const std::string& path, std::string_view content, NewFile::Role role) {
  NewFile file(path, role);
  file.write(std::as_bytes(std::span(content)));
  file.commit();
}

}  // namespace tare
