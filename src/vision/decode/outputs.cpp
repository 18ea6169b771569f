#include "vision/decode/outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/dim.h"

namespace tare::vision {

std::string shapes_of(Outputs outputs) {
  std::string shapes;
  for (const Output& output : outputs) {
    shapes += fmt::format("{}'{}' {}", shapes.empty() ? "" : ", ", output.name, text(output.dims));
  }
  return shapes;
}

bool is_called(const Output& output, std::string_view word) {
  const auto same = [](unsigned char letter, char lower) { return std::tolower(letter) == lower; };
  return std::search(output.name.begin(), output.name.end(), word.begin(), word.end(), same) !=
         output.name.end();
}

}  // namespace tare::vision
