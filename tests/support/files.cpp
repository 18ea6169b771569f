#include "support/files.h"

#include <cstdlib>
#include <filesystem>

#include "base/failure.h"

namespace tare::test {

TempFolder::TempFolder() : path_(std::filesystem::temp_directory_path() / "tare-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) fail(ErrorCode::kSystem, "cannot create {}", path_);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string shared_file(std::string_view relative) {
  const auto path = std::filesystem::path(TARE_SHARED) / relative;
  return std::filesystem::exists(path) ? path.string() : "";
}

}  // namespace tare::test
