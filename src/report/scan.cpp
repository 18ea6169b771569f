#include "report/scan.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tare::report {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Matches from the very start of `line`.
std::optional<Numbers> match(std::string_view line, std::string_view pattern) {
  Numbers numbers{};
  size_t count = 0;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == ' ') {
      line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    } else if (pattern[i] == '*') {
      const std::string_view rest = pattern.substr(i + 1);
      const size_t next = line.find(rest.substr(0, rest.find_first_of(" #")));
      if (next == kNowhere) return std::nullopt;
      line.remove_prefix(next);
    } else if (pattern[i] == '#') {
      if (line.starts_with('+')) line.remove_prefix(1);
      double& number = numbers.at(count++);
      const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), number);
      if (error != std::errc() || !(std::abs(number) <= kLargestNumber)) return std::nullopt;
      line.remove_prefix(end - line.data());
    } else {
      if (!line.starts_with(pattern[i])) return std::nullopt;
      line.remove_prefix(1);
    }
  }
  return numbers;
}

}  // namespace

bool looks_like_text(std::string_view start) {
  const auto is_binary = [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; };
  const std::string text = plain_text(start);
  return std::none_of(text.begin(), text.end(), is_binary);
}

std::optional<std::string_view> after(std::string_view text, std::string_view label,
                                      std::string_view end) {
  const size_t at = text.find(label);
  if (at == kNowhere) return std::nullopt;
  text.remove_prefix(at + label.size());
  return trimmed(end.empty() ? text : text.substr(0, text.find(end)));
}

std::optional<Numbers> scan(std::string_view line, std::string_view pattern) {
  constexpr int kTries = 8;  // enough for any real line, and keeps the time linear
  const std::string_view word = pattern.substr(0, pattern.find_first_of(" #*"));
  size_t at = line.find(word);
  for (int i = 0; i < kTries && at != kNowhere; ++i, at = line.find(word, at + 1)) {
    if (const auto numbers = match(line.substr(at), pattern)) return numbers;
  }
  return std::nullopt;
}

}  // namespace tare::report
