// What the builder and the runtime both speak of.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tare/result.h"

namespace tare {

// Engines store these numbers.
enum class DataType : uint8_t { kFloat32, kFloat16, kInt64, kInt32, kInt8, kUint8, kBool };

constexpr int64_t size_of(DataType type) {
  switch (type) {
    case DataType::kInt64: return 8;
    case DataType::kFloat32:
    case DataType::kInt32: return 4;
    case DataType::kFloat16: return 2;
    default: return 1;
  }
}

// "float32", "float16", "int64", "int32", "int8", "uint8" or "bool".
TARE_API std::string_view name_of(DataType type);

// A tensor's extents, outermost first. Inputs and outputs are dense and row-major.
using Dims = std::vector<int64_t>;

enum class Device : uint8_t { kCpu, kCuda };

// "major.minor.patch".
TARE_API std::string_view version();

}  // namespace tare
