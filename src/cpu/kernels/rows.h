// Arithmetic on dense rows of floats.
#pragma once

#include <cstdint>

#include "base/formula.h"

namespace tare::cpu {

// to = fn(a, b), for a function that gives floats. All three are used up to the next multiple of 16
// elements, and `to` may be either argument.
void apply_floats(Fn fn, const float* a, const float* b, float* to, int64_t count);

// The rest keep within their `count`, and each has a fixed order of sums.
float sum_of(const float* row, int64_t count);
float sum_of_squares(const float* row, int64_t count, float centre);
float largest_of(const float* row, int64_t count);  // may ignore NaNs

// row = (row - centre) * scale
void shift_and_scale(float* row, int64_t count, float centre, float scale);
// to += from * scale
void add_scaled(const float* from, int64_t count, float scale, float* to);
// row = exp(row - centre); returns their sum.
float exponentiate(float* row, int64_t count, float centre);

}  // namespace tare::cpu
