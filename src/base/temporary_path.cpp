#include "base/temporary_path.h"

#include <fcntl.h>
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
  descriptor_ = mkostemp(path_.data(), O_CLOEXEC);
  if (descriptor_ < 0) {
    fail(ErrorCode::kSystem, "cannot make a temporary file in {}: {}; set TMPDIR to another folder",
         folder, std::strerror(errno));
  }
  if (access(kOwnDescriptors, X_OK) != 0) return;  // with no /proc it has to keep its name
  unlink(path_.c_str());
  path_ = kOwnDescriptors + std::to_string(descriptor_);
}

TemporaryPath::~TemporaryPath() {
  if (!path_.starts_with(kOwnDescriptors)) unlink(path_.c_str());
  close(descriptor_);
}

}  // namespace tare
