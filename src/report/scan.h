// Finding figures in logs and forum posts.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace tare::report {

// Whether a file that starts like this is text, in UTF-8 or UTF-16.
bool looks_like_text(std::string_view start);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
// What follows the first `label`, up to `end` if that comes.
std::optional<std::string_view> after(std::string_view text, std::string_view label,
                                      std::string_view end = {});

// Finds a pattern in a line, and gives its numbers. In the pattern # is a number, of at most
// kLargestNumber; a space is any run of blanks, or none; and * skips to what follows it.
constexpr double kLargestNumber = 1e12;
using Numbers = std::array<double, 4>;
std::optional<Numbers> scan(std::string_view line, std::string_view pattern);

}  // namespace tare::report
