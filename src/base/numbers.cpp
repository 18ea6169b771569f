#include "base/numbers.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <string>
#include <utility>

#include "base/failure.h"

namespace tare {
namespace {

// Other names that people write.
constexpr std::pair<std::string_view, DataType> kAliases[] = {
    {"fp32", DataType::kFloat32}, {"float", DataType::kFloat32}, {"fp16", DataType::kFloat16},
    {"half", DataType::kFloat16}, {"i64", DataType::kInt64},     {"long", DataType::kInt64},
    {"i32", DataType::kInt32},    {"int", DataType::kInt32},     {"i8", DataType::kInt8},
    {"s8", DataType::kInt8},      {"u8", DataType::kUint8},      {"byte", DataType::kUint8},
    {"boolean", DataType::kBool}, {"b8", DataType::kBool},       {"bf16", DataType::kBfloat16},
    {"i16", DataType::kInt16},    {"fp8", DataType::kFloat8},    {"double", DataType::kFloat64},
    {"fp64", DataType::kFloat64},
};

// Rounds the `dropped` lowest bits of a float32 away, to nearest even.
uint32_t without_low_bits(float value, int dropped) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return (bits & 0x80000000) | 0x7FC00000;
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped;
}

}  // namespace

std::string_view version() { return TARE_VERSION; }

std::string_view name_of(DataType type) {
  return static_cast<int>(type) < kTypeCount ? traits_of(type).name : "unknown";
}

DataType parse_data_type(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (int i = 0; i < kTypeCount; ++i) {
    if (kTypeTraits[i].name == lower) return static_cast<DataType>(i);
  }
  for (const auto& [alias, type] : kAliases) {
    if (alias == lower) return type;
  }
  fail(ErrorCode::kInvalidArgument,
       "'{}' is not a type; use float32, float16, bfloat16, int64, int32, int16, int8, uint8 or "
       "bool",
       text);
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

uint16_t to_bfloat16(float value) { return without_low_bits(value, 16) >> 16; }
float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint8_t to_float8(float value) {
  const uint32_t sign = std::signbit(value) ? 0x80 : 0;
  if (std::isnan(value)) return sign | 0x7F;
  const float size = std::min(std::abs(value), 448.F);
  // Under 2^-6 the values are multiples of 2^-9.
  if (size < 0x1p-6F) return sign | static_cast<uint32_t>(std::nearbyint(size * 0x1p9F));
  return sign | ((without_low_bits(size, 20) >> 20) - (120 << 3));
}

float from_float8(uint8_t bits) {
  const uint32_t size = bits & 0x7FU;
  const float value = size == 0x7F ? NAN
                      : size < 8   ? static_cast<float>(size) * 0x1p-9F
                                   : std::bit_cast<float>((size + (120 << 3)) << 20);
  return bits & 0x80 ? -value : value;
}

float rounded_to(DataType type, float value) {
  switch (type) {
    case DataType::kFloat16: return from_half(to_half(value));
    case DataType::kBfloat16: return from_bfloat16(to_bfloat16(value));
    case DataType::kFloat8: return from_float8(to_float8(value));
    case DataType::kTf32: return std::bit_cast<float>(without_low_bits(value, 13));
    default: return value;
  }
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
