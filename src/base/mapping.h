// A part of a file in memory, which does not end the process if the file is cut.
#pragma once

#include <memory>

#include "base/file.h"

namespace tare {

// Read-only, resident at once, and shared with other processes. `offset` is at the start of a page.
// `cp` empties the file that it writes to, and reading what is gone raises SIGBUS. So the first
// call installs a handler, which puts zeros in the mapping's place and passes every other SIGBUS
// on.
std::shared_ptr<std::byte> map_file(const File& file, int64_t offset, int64_t bytes);

// Whether that has happened to a mapping of this file.
bool has_lost_mapping(const File& file);

}  // namespace tare
