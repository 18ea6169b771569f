// Names for a network's classes.
#pragma once

#include <string>
#include <vector>

namespace tare {

// A name a line, or all on one line between semicolons as DeepStream has them. If every line starts
// with its own number, that is left out.
std::vector<std::string> read_labels(const std::string& path);

}  // namespace tare
