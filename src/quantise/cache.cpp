// TensorRT's calibration cache: a header such as "TRT-8601-EntropyCalibration2", and for each
// tensor a line "name: 3c010a14", with the bits of a float32 that is a 127th of its range.
#include <bit>
#include <charconv>
#include <cmath>
#include <sstream>

#include "base/failure.h"
#include "base/text.h"
#include "tare/calibration.h"

namespace tare {
namespace {

constexpr size_t kMostCacheBytes = 64 << 20;

// Before version 5.1, the header was the one number 1.
std::string algorithm_in(std::string_view header) {
  if (header == "1") return "EntropyCalibration";
  const size_t dash = header.find('-', 4);
  if (!header.starts_with("TRT-") || dash == header.npos || header.find(':') != header.npos) {
    fail("a calibration cache starts with a line such as TRT-8601-EntropyCalibration2");
  }
  return std::string(header.substr(dash + 1));
}

void add_range(std::string_view line, TensorRanges& ranges) {
  const size_t colon = line.rfind(':');
  std::string_view digits = colon == line.npos ? "" : trimmed(line.substr(colon + 1));
  if (digits.starts_with("0x") || digits.starts_with("0X")) digits.remove_prefix(2);
  uint32_t bits = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
  const std::string name(trimmed(line.substr(0, colon)));
  if (error != std::errc() || end != digits.data() + digits.size() || name.empty()) {
    fail("it is not a tensor's name, a colon and up to eight hexadecimal digits");
  }
  const float top = 127 * std::bit_cast<float>(bits);
  if (std::isnan(top) || top < 0) fail("the scale of '{}' is {}", name, top / 127);
  if (std::isinf(top)) return;  // as for a mask, which then stays in floats
  const auto [entry, is_new] = ranges.emplace(name, TensorRange{-top, top});
  if (!is_new && entry->second.high != top) fail("'{}' has had another scale already", name);
}

CalibrationCache parse_cache(std::string_view bytes) {
  if (bytes.size() > kMostCacheBytes) fail("a calibration cache is at most 64 MiB");
  std::string text = plain_text(bytes);
  text.resize(text.find_last_not_of('\0') + 1);
  CalibrationCache cache{.algorithm = ""};
  std::istringstream lines(std::move(text));
  std::string whole;
  for (int number = 1; std::getline(lines, whole); ++number) {
    const std::string_view line = trimmed(whole);
    if (line.empty()) continue;
    at_place(fmt::format("line {}", number), [&] {
      if (!cache.algorithm.empty()) return add_range(line, cache.ranges);
      cache.algorithm = algorithm_in(line);
    });
  }
  if (cache.algorithm.empty()) fail("the calibration cache is empty");
  return cache;
}

std::string cache_text(const CalibrationCache& cache) {
  std::string text = fmt::format("TRT-8601-{}\n", cache.algorithm);
  for (const auto& [name, range] : cache.ranges) {
    if (!range.factors.empty() || name.find_first_of("\r\n") != name.npos) {
      fail(ErrorCode::kInvalidArgument,
           "a calibration cache cannot hold the range of '{}'; calibrate by min-max, percentile or "
           "entropy",
           name);
    }
    text += fmt::format("{}: {:08x}\n", name,
                        std::bit_cast<uint32_t>(std::max(-range.low, range.high) / 127));
  }
  return text;
}

}  // namespace

Result<CalibrationCache> read_calibration_cache(std::string_view text) {
  return guarded([&] { return parse_cache(text); });
}

Result<std::string> write_calibration_cache(const CalibrationCache& cache) {
  return guarded([&] { return cache_text(cache); });
}

}  // namespace tare
