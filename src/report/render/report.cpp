#include "report/render/report.h"

#include <fmt/core.h>

#include <cstdlib>

#include "base/units.h"

namespace tare::report {

Cell count_cell(int64_t count) { return {std::to_string(count), count}; }
Cell size_cell(int64_t bytes) { return {size_text(bytes), bytes}; }
Cell time_cell(double seconds) { return {time_text(seconds), seconds}; }

Cell change_cell(int64_t bytes) {
  if (bytes == 0) return {"0", 0};
  return {(bytes < 0 ? "-" : "+") + size_text(std::abs(bytes)), bytes};
}

Cell share_cell(double part, double whole) {
  const double percent = whole > 0 ? 100 * part / whole : 0;
  return {fmt::format("{:.1f} %", percent), percent};
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (!text.empty() && !part.empty()) text += separator;
    text += part;
  }
  return text;
}

std::string count_text(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace tare::report
