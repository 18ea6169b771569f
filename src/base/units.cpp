#include "base/units.h"

#include <cctype>
#include <charconv>
#include <cmath>

#include "base/failure.h"

namespace tare {
namespace {

// Bytes in a unit, written in lower case; 0 if it is none.
double unit_bytes(std::string_view unit) {
  if (unit.empty()) return kMiB;
  if (unit == "b") return 1;
  const size_t prefix = std::string_view("kmgt").find(unit[0]);
  const std::string_view rest = unit.substr(1);
  if (prefix == std::string_view::npos) return 0;
  if (rest == "b") return std::pow(1000.0, prefix + 1);
  return rest.empty() || rest == "i" || rest == "ib" ? std::pow(1024.0, prefix + 1) : 0;
}

}  // namespace

int64_t parse_size(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const char* end = lower.data() + lower.size();
  const char* begin = lower.data() + std::min(lower.find_first_not_of(" \t"), lower.size());
  double number = 0;
  const auto [after, error] = std::from_chars(begin, end, number, std::chars_format::fixed);
  std::string unit(after, end);
  std::erase_if(unit, [](unsigned char c) { return std::isspace(c) != 0; });
  const double scale = unit_bytes(unit);
  if (error != std::errc() || scale == 0 || !(number >= 0) || number * scale >= 0x1p60) {
    fail(ErrorCode::kInvalidArgument,
         "'{}' is not a size; write it like 96MiB, 96M, 1.5GB or 96 (a bare number is MiB)", text);
  }
  return std::llround(number * scale);
}

std::string size_text(int64_t bytes) {
  const auto value = static_cast<double>(bytes);
  if (std::abs(value) < kKiB) return fmt::format("{} B", bytes);
  if (std::abs(value) < kMiB) return fmt::format("{:.1f} KiB", value / kKiB);
  // Memory is compared in MiB for as long as that stays readable.
  if (std::abs(value) < 10000.0 * kMiB) return fmt::format("{:.1f} MiB", value / kMiB);
  return fmt::format("{:.1f} GiB", value / kGiB);
}

std::string time_text(double seconds) {
  const auto three_digits = [](double value, std::string_view unit) {
    return fmt::format("{:.{}f} {}", value, value < 10 ? 2 : (value < 100 ? 1 : 0), unit);
  };
  if (seconds < 1e-3) return three_digits(seconds * 1e6, "us");
  return seconds < 1 ? three_digits(seconds * 1e3, "ms") : three_digits(seconds, "s");
}

}  // namespace tare
