// Products with weights of four or eight bits that have a scale for each block of a column.
//
// A panel of such weights is [words][16] of uint32. A word holds 32 / bits terms of one column,
// the first in its lowest bits, each as its value plus half the type's range.
#pragma once

#include "cpu/kernels/tiles.h"

namespace tare::cpu {

struct BlockPanel {
  const uint32_t* words = nullptr;
  int bits = 4;
  int64_t depth = 0;
  int64_t block = 0;
  Panels scales;            // [blocks][16]
  Panels zeros = {};        // the same, if there are any
  int64_t first_block = 0;  // of those two
};

// Terms [first, first + count) as floats [count][16].
void expand_blocks(const BlockPanel& panel, int64_t first, int64_t count, float* to);

// multiply_blocks() does not shift each term down to the lowest bits. Instead the left matrix is
// divided by what the term's place in its half of a word stands for.
constexpr float place_value(int bits, int64_t term) {
  return static_cast<float>(1 << (term * bits % 16));
}

// A few rows of the left matrix, so divided, with zeros up to whole words.
struct FewRows {
  const float* terms = nullptr;
  const float* block_sums = nullptr;  // of the terms as they were
  int64_t pitch = 0;                  // of both
  int64_t rows = 0;
};
// `to` is [rows][pitch]. Blocks must be whole words.
void multiply_blocks(const FewRows& left, const BlockPanel& panel, float* to, int64_t pitch);

}  // namespace tare::cpu
