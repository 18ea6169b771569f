// Protocol Buffers read in place. A file is walked by pread, so large fields are stepped over
// without being touched, and no message is limited to 2 GB.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"

namespace tare {

// Bytes [begin, end) of a file.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// A file and the few kilobytes of it that were last read.
class WireFile {
 public:
  explicit WireFile(std::shared_ptr<const File> file) : file_(std::move(file)) {}

  const std::shared_ptr<const File>& file() const { return file_; }
  Extent whole() const { return {0, file_->size()}; }

  uint64_t varint(Extent& rest);  // takes it off the front of `rest`
  void copy(Extent extent, void* to);

 private:
  const char* buffered(Extent extent);

  std::shared_ptr<const File> file_;
  std::array<char, 4096> buffer_ = {};
  Extent held_;
};

// The fields of one message, in order. Fields that are not asked for are skipped.
class Message {
 public:
  Message(WireFile& file, Extent extent) : file_(file), rest_(extent) {}

  bool next();
  uint32_t field() const { return field_; }

  int64_t integer() const;
  float real() const;
  std::string text() const;
  Message message() const;
  Extent payload() const { return payload_; }  // of any field, without its tag and length
  Extent rest() const { return rest_; }

  // Repeated fields, packed or not.
  void append_to(std::vector<int64_t>& values) const;
  void append_to(std::vector<float>& values) const;

 private:
  void expect(uint32_t wire_type) const;

  WireFile& file_;
  Extent rest_;
  Extent payload_;
  uint32_t field_ = 0;
  uint32_t wire_type_ = 0;
};

}  // namespace tare
