// Constants that read as floats, and remember the small integers that they are made of.
#pragma once

#include "graph/constant.h"

namespace tare {

// weight = (integer - zero) * step. On each axis, `blocks` positions in a row share a step and a
// zero: 1 where each has its own, and the extent where all share.
struct QuantisedWeights {
  ConstantPtr integers;         // int8, int4 or float8
  ConstantPtr steps;            // floats, of the integers' rank
  ConstantPtr zeros = nullptr;  // int8 or floats, with the steps' extents
  Dims blocks = {};
};

// The blocks of steps that broadcast over these extents.
Dims blocks_of(const Dims& dims, const Dims& steps);

// Also takes uint8 or uint4 integers, with zeros of that type, and makes them signed.
ConstantPtr dequantised(QuantisedWeights weights, DataType type);
// Null unless the constant came from dequantised().
const QuantisedWeights* parts_of(const Constant& constant);
// Whether it is such a constant, or a view of one.
bool shows_dequantised(const Constant& constant);

// The unsigned integers of `bits` bits that fill the bytes of the last axis from their lowest bits,
// as a last axis of `extent`. They are uint8, or uint4 if that holds them.
ConstantPtr unpacked(ConstantPtr bytes, int bits, int64_t extent);

}  // namespace tare
