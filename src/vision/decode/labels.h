// Names for a network's classes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tare::vision {

using Names = std::vector<std::string>;  // a class with no name has an empty one

class LabelFile {
 public:
  explicit LabelFile(const std::string& path);

  // A name a line, which ends at a semicolon; or all on one line between semicolons; or a dict as
  // Python prints it. Lines that all start with numbers go by those. `classes` is 0 if not known.
  Names names(int64_t classes) const;
  // A classifier's: a line for each output, or else names() for the first.
  std::vector<Names> names_of_outputs(std::span<const int64_t> classes) const;

 private:
  std::vector<std::string> lines_;
  Names literal_;
};

}  // namespace tare::vision
