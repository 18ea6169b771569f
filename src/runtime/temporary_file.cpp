#include "tare/temporary_file.h"

#include <cstdio>

#include "base/failure.h"
#include "base/file.h"
#include "base/temporary_path.h"
#include "base/units.h"

namespace tare {

struct TemporaryFile::Impl : TemporaryPath {};

Result<TemporaryFile> TemporaryFile::create(std::span<const std::byte> content) {
  return guarded([&] {
    const TemporaryFile made(std::make_shared<Impl>());
    if (content.empty()) return made;
    // Not write_file(): nothing here need reach the disk.
    std::FILE* file = std::fopen(made.path().c_str(), "wbe");
    const bool written =
        file != nullptr && std::fwrite(content.data(), content.size(), 1, file) == 1;
    if (file == nullptr || std::fclose(file) != 0 || !written) {
      fail(ErrorCode::kSystem,
           "cannot write {} to a temporary file; set TMPDIR to a folder with room",
           size_text(std::ssize(content)));
    }
    return made;
  });
}

const std::string& TemporaryFile::path() const { return impl_->path(); }

Result<std::string> TemporaryFile::read() const {
  return guarded([&] {
    const File file(path());
    std::string bytes(file.size(), '\0');
    file.read(0, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  });
}

}  // namespace tare
