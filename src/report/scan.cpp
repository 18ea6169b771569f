#include "report/scan.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>

namespace tare::report {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

// Which byte of each pair is the high one, if this is UTF-16. PowerShell's > writes that.
std::optional<int> utf16_high_byte(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return 1;
  if (bytes.starts_with("\xFE\xFF")) return 0;
  constexpr size_t kSample = 16;
  for (const int high : {0, 1}) {
    bool is_ascii = bytes.size() >= kSample;
    for (size_t i = 0; is_ascii && i < kSample; i += 2) {
      is_ascii = bytes[i + high] == 0 && bytes[i + 1 - high] != 0;
    }
    if (is_ascii) return high;
  }
  return std::nullopt;
}

void append_utf8(std::string& text, uint32_t code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array kLeads = {0x00, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeads[trailing] | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i)
    text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

std::string from_utf16(std::string_view bytes, int high) {
  const auto unit = [&](size_t i) -> uint32_t {
    return static_cast<uint8_t>(bytes[i + high]) << 8 | static_cast<uint8_t>(bytes[i + 1 - high]);
  };
  std::string text;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    uint32_t code = unit(i);
    if ((code & 0xFC00) == 0xD800 && i + 3 < bytes.size() && (unit(i + 2) & 0xFC00) == 0xDC00) {
      i += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit(i) & 0x3FF);
    }
    append_utf8(text, code);
  }
  return text;
}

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

std::string plain_text(std::string_view bytes) {
  std::string converted;
  if (const auto high = utf16_high_byte(bytes)) bytes = converted = from_utf16(bytes, *high);
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);

  std::string text;
  text.reserve(bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] == '\x1B') {
      const bool has_arguments = bytes.substr(i + 1).starts_with('[');
      i = has_arguments ? std::min(bytes.find_first_not_of("0123456789;?", i + 2), bytes.size())
                        : i;
    } else if (bytes[i] == '\r') {
      const std::string_view rest = bytes.substr(i + 1);
      if (!rest.starts_with('\n') && !rest.starts_with('\r')) text += '\n';
    } else if (bytes[i] == kNoBreakSpace[0] && bytes.substr(i).starts_with(kNoBreakSpace)) {
      text += ' ';
      ++i;
    } else {
      text += bytes[i];
    }
  }
  return text;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != kNowhere; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  parts.push_back(text);
  return parts;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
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
