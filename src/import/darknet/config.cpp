#include "import/darknet/config.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/failure.h"

namespace tare::darknet {
namespace {

// Takes one line off the front, without blanks, quotes or comment, and in lower case.
std::string next_line(std::string_view& text) {
  const size_t end = std::min(text.find_first_of("\r\n"), text.size());
  std::string line;
  for (const char c : text.substr(0, std::min(end, text.substr(0, end).find_first_of("#;")))) {
    // Bytes past ASCII can only be a byte-order mark or a no-break space here.
    const auto byte = static_cast<unsigned char>(c);
    if (byte > ' ' && byte < 0x7F && c != '"') line += static_cast<char>(std::tolower(byte));
  }
  text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
  return line;
}

}  // namespace

std::string Section::text(std::string_view key, std::string_view fallback) const {
  return std::string(has(key) ? values.find(key)->second : fallback);
}

std::vector<float> Section::reals(std::string_view key) const {
  const std::string all = text(key, "");
  std::vector<float> numbers;
  for (size_t begin = 0; begin < all.size();) {
    const size_t end = std::min(all.find(',', begin), all.size());
    if (all[begin] == '+') ++begin;
    float number = 0;
    const auto parsed = std::from_chars(all.data() + begin, all.data() + end, number);
    if (parsed.ec != std::errc() || parsed.ptr != all.data() + end || !(std::abs(number) < 1e9F)) {
      fail("{}={} must be numbers below a billion", key, all);
    }
    numbers.push_back(number);
    begin = end + 1;
  }
  return numbers;
}

float Section::real(std::string_view key, float fallback) const {
  const std::vector<float> numbers = reals(key);
  return numbers.empty() ? fallback : numbers[0];
}

Dims Section::integers(std::string_view key) const {
  Dims numbers;
  for (const float number : reals(key)) {
    if (number != std::trunc(number)) fail("{}={} must be whole numbers", key, text(key, ""));
    numbers.push_back(static_cast<int64_t>(number));
  }
  return numbers;
}

int64_t Section::integer(std::string_view key, int64_t fallback) const {
  const Dims numbers = integers(key);
  return numbers.empty() ? fallback : numbers[0];
}

int64_t Section::positive(std::string_view key, int64_t fallback) const {
  const int64_t number = integer(key, fallback);
  if (number <= 0 && !has(key)) fail("'{}' is missing", key);
  if (number <= 0) fail("'{}' must be positive, not {}", key, number);
  return number;
}

std::vector<Section> parse_config(std::string_view text) {
  std::vector<Section> sections;
  for (int number = 1; !text.empty(); ++number) {
    const std::string line = next_line(text);
    const size_t equals = line.find('=');
    if (line.starts_with('[') && line.ends_with(']')) {
      sections.push_back({line.substr(1, line.size() - 2), number});
    } else if (equals != std::string::npos && !sections.empty()) {
      sections.back().values.emplace(line.substr(0, equals), line.substr(equals + 1));
    } else if (!line.empty()) {
      fail("line {}: expected [section] or key=value, but found '{:.40}'", number, line);
    }
  }
  return sections;
}

bool starts_like_config(std::string_view head) {
  std::string line;
  while (line.empty() && !head.empty()) line = next_line(head);
  return line == "[net]" || line == "[network]";
}

}  // namespace tare::darknet
