// Files, read by pread so that their pages never count as the process's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tare {

// An open regular file. It stays the same file if its path is renamed over.
class File {
 public:
  explicit File(std::string path);
  // A nameless file in memory, holding a copy of `bytes`. Messages call it `name`.
  File(std::string name, std::span<const std::byte> bytes);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }
  int descriptor() const { return descriptor_; }
  // Fills `to` or fails. Safe from several threads.
  void read(int64_t offset, std::span<std::byte> to) const;

 private:
  std::string path_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

// A whole file of at most `limit` bytes.
std::string read_file(const std::string& path, int64_t limit);

// Where bytes go, in order.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual void write(std::span<const std::byte> bytes) = 0;
};

// A file that appears under its path, whole, on commit(). Until then what was there is untouched.
// It has the owner and permissions of the file that it replaces.
class NewFile final : public Sink {
 public:
  // An output never replaces a protected input (base/inputs.h). A cache is read and then updated.
  enum class Role : uint8_t { kOutput, kCache };

  explicit NewFile(std::string path, Role role = Role::kOutput);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile() override;

  void write(std::span<const std::byte> bytes) override;
  void write_at(int64_t offset, std::span<const std::byte> bytes);
  int64_t size() const { return size_; }
  // All of commit() that can run out of room. Files that belong together are each flushed first.
  void flush();
  void commit();

 private:
  std::string path_;
  std::string temporary_;
  bool in_place_ = false;  // the path is a TemporaryPath's
  int descriptor_ = -1;
  int64_t size_ = 0;
};

void write_file(const std::string& path, std::string_view content,
                NewFile::Role role = NewFile::Role::kOutput);

}  // namespace tare
