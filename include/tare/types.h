// What the builder and the runtime both speak of.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tare/result.h"

namespace tare {

// Engines store these numbers.
enum class DataType : uint8_t {
  kFloat32,
  kFloat16,
  kInt64,
  kInt32,
  kInt8,
  kUint8,
  kBool,
  kBfloat16,
  kInt16,
  kFloat8,  // E4M3: no infinities, and larger values saturate
  kInt4,
  kUint4,
  kTf32,  // what tensor cores round a float32 operand to; no tensor is stored as this
  kFloat64,
  kUint16,
  kUint32,
  kUint64,
};

struct TypeTraits {
  std::string_view name;
  int bits;       // of one element, when packed
  int precision;  // significant binary digits: integers up to 2 to this power are exact
  bool is_float;
  double lowest;  // of the finite values
  double highest;
};

// In DataType's order.
inline constexpr TypeTraits kTypeTraits[] = {
    {"float32", 32, 24, true, -0x1.FFFFFEp127, 0x1.FFFFFEp127},
    {"float16", 16, 11, true, -65504, 65504},
    {"int64", 64, 63, false, -0x1p63, 0x1p63},
    {"int32", 32, 31, false, INT32_MIN, INT32_MAX},
    {"int8", 8, 7, false, -128, 127},
    {"uint8", 8, 8, false, 0, 255},
    {"bool", 8, 1, false, 0, 1},
    {"bfloat16", 16, 8, true, -0x1.FEp127, 0x1.FEp127},
    {"int16", 16, 15, false, -32768, 32767},
    {"float8", 8, 4, true, -448, 448},
    {"int4", 4, 3, false, -8, 7},
    {"uint4", 4, 4, false, 0, 15},
    {"tf32", 32, 11, true, -0x1.FFCp127, 0x1.FFCp127},
    {"float64", 64, 53, true, -0x1.FFFFFFFFFFFFFp1023, 0x1.FFFFFFFFFFFFFp1023},
    {"uint16", 16, 16, false, 0, UINT16_MAX},
    {"uint32", 32, 32, false, 0, UINT32_MAX},
    {"uint64", 64, 64, false, 0, 0x1p64},
};

constexpr const TypeTraits& traits_of(DataType type) { return kTypeTraits[static_cast<int>(type)]; }

// The bytes of one element of a tensor. Only packed weights hold several elements in a byte.
constexpr int64_t size_of(DataType type) { return (traits_of(type).bits + 7) / 8; }

// "float32", "int8", "bool" and so on.
TARE_API std::string_view name_of(DataType type);

// A tensor's extents, outermost first. Inputs and outputs are dense and row-major.
using Dims = std::vector<int64_t>;

enum class Device : uint8_t { kCpu, kCuda };

// "major.minor.patch".
TARE_API std::string_view version();

}  // namespace tare
