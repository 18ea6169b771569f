// Moving floats between layouts and types. Nothing is read or written beyond the given elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tare/types.h"

namespace tare::cpu {

// Of a matrix, in elements.
struct Strides {
  int64_t row = 0;
  int64_t column = 1;
};

void copy_floats(const float* from, Strides from_strides, float* to, Strides to_strides,
                 int64_t rows, int64_t columns);

// Converts the first of `count` dense float16, int8 or uint8 elements, and returns how many: none
// for another type.
int64_t widen_floats(const std::byte* from, DataType type, int64_t count, float* to);
// The same, to float16.
int64_t narrow_floats(const float* from, int64_t count, uint16_t* to);

}  // namespace tare::cpu
