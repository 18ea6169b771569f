// One element of each DataType as a C++ type, and its conversions to and from the wide types.
#pragma once

#include <type_traits>

#include "base/formula.h"

namespace tare {

enum class Half : uint16_t {};
enum class Bfloat16 : uint16_t {};
enum class Float8 : uint8_t {};
enum class Truth : uint8_t {};

// Calls body(T()) with the C++ type in which a tensor holds an element.
template <class Body>
decltype(auto) with_element_type(DataType type, Body&& body) {
  switch (type) {
    case DataType::kFloat32:
    case DataType::kTf32: return body(float());
    case DataType::kFloat64: return body(double());
    case DataType::kUint16: return body(uint16_t());
    case DataType::kUint32: return body(uint32_t());
    case DataType::kUint64:
    case DataType::kInt64: return body(int64_t());
    case DataType::kFloat16: return body(Half());
    case DataType::kBfloat16: return body(Bfloat16());
    case DataType::kFloat8: return body(Float8());
    case DataType::kInt32: return body(int32_t());
    case DataType::kInt16: return body(int16_t());
    case DataType::kInt8:
    case DataType::kInt4: return body(int8_t());
    case DataType::kUint8:
    case DataType::kUint4: return body(uint8_t());
    default: return body(Truth());
  }
}

// An element as a float, a double or an int64_t.
template <class To, class From>
To widened(From value) {
  if constexpr (std::is_same_v<From, Half>) {
    return widened<To>(from_half(static_cast<uint16_t>(value)));
  } else if constexpr (std::is_same_v<From, Bfloat16>) {
    return widened<To>(from_bfloat16(static_cast<uint16_t>(value)));
  } else if constexpr (std::is_same_v<From, Float8>) {
    return widened<To>(from_float8(static_cast<uint8_t>(value)));
  } else if constexpr (std::is_same_v<From, Truth>) {
    return static_cast<To>(value != Truth());
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return cast_to_integer(value, DataType::kInt64);
  } else {
    return static_cast<To>(value);
  }
}

// One of those as an element, as Fn::kCast has it.
template <class To, class From>
To narrowed(From value) {
  if constexpr (std::is_same_v<To, Truth>) {
    return static_cast<Truth>(value != 0);
  } else if constexpr (std::is_same_v<To, Half>) {
    return static_cast<Half>(to_half(static_cast<float>(value)));
  } else if constexpr (std::is_same_v<To, Bfloat16>) {
    return static_cast<Bfloat16>(to_bfloat16(static_cast<float>(value)));
  } else if constexpr (std::is_same_v<To, Float8>) {
    return static_cast<Float8>(to_float8(static_cast<float>(value)));
  } else if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else {
    return static_cast<To>(widened<int64_t>(value));
  }
}

}  // namespace tare
