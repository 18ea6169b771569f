#include "base/text.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>

#include "base/failure.h"

namespace tare {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

// Up to the first thing that is not in that encoding.
std::string converted_from(const char* encoding, std::string_view bytes) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    fail(ErrorCode::kUnavailable, "this system's iconv cannot read {}", encoding);
  }
  std::string text(bytes.size() + bytes.size() / 2, '\0');
  char* from = const_cast<char*>(bytes.data());
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  return text;
}

std::string as_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    return converted_from("UTF-16", bytes);
  }
  return std::string(bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0));
}

}  // namespace

std::string plain_text(std::string_view bytes) {
  const std::string converted = as_utf8(bytes);
  bytes = converted;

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
  for (size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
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

bool is_utf8(std::string_view text) { return converted_from("UTF-8", text).size() == text.size(); }

std::string lower_case(std::string_view text) {
  std::string letters(text);
  for (char& c : letters) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return letters;
}

}  // namespace tare
