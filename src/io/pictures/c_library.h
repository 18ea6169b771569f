// What libjpeg and libpng both need: a stream to read, and somewhere to jump to on an error.
#pragma once

#include <unistd.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <memory>

#include "base/failure.h"
#include "base/file.h"

namespace tare {

class CLibraryInput {
 public:
  explicit CLibraryInput(std::shared_ptr<const File> file)
      : file_(std::move(file)), stream_(fdopen(dup(file_->descriptor()), "rb")) {
    if (stream_ == nullptr) fail(ErrorCode::kSystem, "cannot read {}", file_->path());
    std::rewind(stream_);
  }
  CLibraryInput(const CLibraryInput&) = delete;
  CLibraryInput& operator=(const CLibraryInput&) = delete;
  ~CLibraryInput() { std::fclose(stream_); }

  std::FILE* stream() const { return stream_; }

  // Calls the library, and fails if it does. `calls` must hold nothing that needs destroying.
  template <class Calls>
  void attempt(Calls calls) {
    if (setjmp(landing_) != 0) fail("{} is damaged: {}", file_->path(), message_.data());
    calls();
  }

  // For the library's error handler.
  [[noreturn]] void give_up(const char* message) {
    std::snprintf(message_.data(), message_.size(), "%s", message);
    std::longjmp(landing_, 1);
  }

 private:
  std::shared_ptr<const File> file_;
  std::FILE* stream_;
  std::jmp_buf landing_ = {};
  std::array<char, 256> message_ = {};
};

}  // namespace tare
