#include "base/temporary_path.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/failure.h"

namespace tare {

TemporaryPath::TemporaryPath() {
  const char* folder = std::getenv("TMPDIR");
  if (folder == nullptr || *folder == '\0')
    folder = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
  path_ = fmt::format("{}/tare-XXXXXX", folder);
  const int descriptor = mkstemp(path_.data());
  if (descriptor < 0) {
    fail(ErrorCode::kSystem, "cannot make a temporary file in {}: {}; set TMPDIR to another folder",
         folder, std::strerror(errno));
  }
  close(descriptor);
}

TemporaryPath::~TemporaryPath() { unlink(path_.c_str()); }

}  // namespace tare
