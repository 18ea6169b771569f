// A file for an engine or a model that a program wants as bytes, where tare's calls take a path.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "tare/result.h"

namespace tare {

// It is private and in no folder, so it goes however the process ends. Its space is under $TMPDIR,
// or else on a disk if possible: its bytes take no memory. Copies share it.
class TARE_API TemporaryFile {
 public:
  static Result<TemporaryFile> create(std::span<const std::byte> content = {});

  const std::string& path() const;  // good in this process and those that it forks
  Result<std::string> read() const;

 private:
  struct Impl;
  explicit TemporaryFile(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<const Impl> impl_;
};

}  // namespace tare
