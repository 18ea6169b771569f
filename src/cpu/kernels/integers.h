// Products of bytes, with exact int32 sums. Terms go in groups of four bytes, which is a lane.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/kernels/copy.h"
#include "cpu/kernels/tiles.h"

namespace tare::cpu {

// What a group of the left matrix holds for this CPU's instruction. One of the right matrix holds
// four int8, or two int16 beside the last.
enum class Group : uint8_t {
  kUint8,  // x86's VNNI
  kInt8,   // Arm's dot product
  kInt16,  // any other CPU: x86's older product of bytes would saturate
};
Group native_group();

// For tests: whether to use dot products where the CPU has them.
void allow_dot_products(bool allowed);

constexpr int64_t kIntegerTileRows = 6;
// The columns that multiply_integers() is best given at once.
int64_t integer_strip_columns();

struct IntegerProduct {
  const std::byte* left = nullptr;   // [rows][groups]
  int64_t left_pitch = 0;            // bytes
  const std::byte* right = nullptr;  // panels [groups][16]
  int64_t right_pitch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t groups = 0;
  int32_t* sums = nullptr;  // with room for whole panels and whole tiles of rows
  int64_t sums_pitch = 0;
  bool resumes = false;           // adds to what is there
  const int32_t* less = nullptr;  // by column, to be taken off
  bool to_floats = false;         // leaves the nearest floats in place of the sums
  Ahead ahead = {};               // as many panels again
};
void multiply_integers(const IntegerProduct& product);

// Copies `rows` rows of `count` bytes. Those of `to` are dense.
void copy_bytes(const std::byte* from, Strides strides, std::byte* to, int64_t pitch, int64_t rows,
                int64_t count);

// These two use their arguments up to the next multiple of 64 bytes.
// Turns int8 into uint8 that is 128 more, or back.
void flip_signs(std::byte* bytes, int64_t count);
// Widens each group's bytes 0 and 2 to two int16 in `even`, which may be `from`, and 1 and 3 in
// `odd`.
void split_groups(const std::byte* from, bool is_signed, int64_t count, std::byte* even,
                  std::byte* odd);

}  // namespace tare::cpu
