// Element types and integer arithmetic.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tare/types.h"

namespace tare {

constexpr int kMaxRank = 8;
constexpr int64_t kMaxElements = int64_t{1} << 36;  // of one tensor

constexpr int kTypeCount = std::size(kTypeTraits);
constexpr bool is_float(DataType type) { return traits_of(type).is_float; }

// What arithmetic on a type is done in: float32, float64 for itself, or int64 for integers and
// bool. An int64 holds the bits of a uint64, so importers spell out what depends on the sign.
constexpr DataType wide(DataType type) {
  if (type == DataType::kFloat64) return type;
  return is_float(type) ? DataType::kFloat32 : DataType::kInt64;
}

// Calls body(T()) with the C++ type of wide(type).
template <class Body>
void with_wide_type(DataType type, Body&& body) {
  if (type == DataType::kFloat64) {
    body(double());
  } else if (is_float(type)) {
    body(float());
  } else {
    body(int64_t());
  }
}

// Takes name_of()'s names and the short ones ("fp16", "half"), in any case.
DataType parse_data_type(std::string_view text);

// IEEE half precision, rounded to nearest even.
uint16_t to_half(float value);
float from_half(uint16_t bits);

// The same for bfloat16, and for E4M3, which saturates.
uint16_t to_bfloat16(float value);
float from_bfloat16(uint16_t bits);
uint8_t to_float8(float value);
float from_float8(uint8_t bits);
// The nearest value that a float type holds.
float rounded_to(DataType type, float value);

// Rounds down, also below zero.
constexpr int64_t floor_div(int64_t a, int64_t b) {
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}
constexpr int64_t ceil_div(int64_t a, int64_t b) { return -floor_div(-a, b); }
constexpr int64_t round_up(int64_t a, int64_t step) { return ceil_div(a, step) * step; }

// The bytes that `count` elements take with no bits between them.
constexpr int64_t packed_bytes(DataType type, int64_t count) {
  return ceil_div(count * traits_of(type).bits, 8);
}

// These fail on overflow.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);
int64_t element_count(std::span<const int64_t> dims);

}  // namespace tare
