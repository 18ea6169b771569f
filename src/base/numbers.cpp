#include "base/numbers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <string>

#include "base/failure.h"

namespace tare {
namespace {

// In DataType's order: the name, then others that people write.
constexpr std::array<std::array<std::string_view, 3>, 7> kTypeNames = {{
    {"float32", "fp32", "float"},
    {"float16", "fp16", "half"},
    {"int64", "i64", "long"},
    {"int32", "i32", "int"},
    {"int8", "i8", "s8"},
    {"uint8", "u8", "byte"},
    {"bool", "boolean", "b8"},
}};

}  // namespace

std::string_view version() { return TARE_VERSION; }

std::string_view name_of(DataType type) {
  const auto index = static_cast<size_t>(type);
  return index < kTypeNames.size() ? kTypeNames[index][0] : "unknown";
}

DataType parse_data_type(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (size_t i = 0; i < kTypeNames.size(); ++i) {
    if (std::count(kTypeNames[i].begin(), kTypeNames[i].end(), lower) > 0) {
      return static_cast<DataType>(i);
    }
  }
  fail(ErrorCode::kInvalidArgument,
       "'{}' is not a type; use float32, float16, int64, int32, int8, uint8 or bool", text);
}

uint16_t to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000;
  const uint32_t size = bits & 0x7FFFFFFF;
  if (size > 0x7F800000) return sign | 0x7E00;   // NaN
  if (size >= 0x47800000) return sign | 0x7C00;  // 65536 and up
  if (size < 0x38800000) {
    // Under 2^-14 halves are multiples of 2^-24, as floats near 0.5 are: the addition rounds.
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - 0x3F000000);
  }
  return sign | (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13;
}

float from_half(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t size = bits & 0x7FFFU;
  if (size >= 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | size << 13);
  if (size >= 0x400) return std::bit_cast<float>(sign | ((size << 13) + 0x38000000));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(size) * 0x1p-24F));
}

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("a size overflows 64 bits: {} + {}", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("a size overflows 64 bits: {} * {}", a, b);
  return product;
}

int64_t element_count(std::span<const int64_t> dims) {
  int64_t count = 1;
  for (const int64_t extent : dims) count = checked_multiply(count, extent);
  return count;
}

}  // namespace tare
