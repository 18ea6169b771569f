#include "cli/trtexec/log.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>

namespace tare::trtexec {

std::string line_start(char severity) {
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  std::array<char, 32> stamp = {};
  std::strftime(stamp.data(), stamp.size(), "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &local));
  return fmt::format("[{}] [{}] ", stamp.data(), severity);
}

void log(char severity, std::string_view text) {
  std::FILE* stream = severity == 'I' || severity == 'V' ? stdout : stderr;
  do {
    const size_t end = std::min(text.find('\n'), text.size());
    fmt::print(stream, "{}{}\n", line_start(severity), text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  } while (!text.empty());
  std::fflush(stream);
}

}  // namespace tare::trtexec
