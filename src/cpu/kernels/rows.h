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
// The largest of `sign` times each element, and of `start`. It ignores NaNs.
float extreme_of(const float* row, int64_t count, float sign, float start);

// row = (row - centre) * scale
void shift_and_scale(float* row, int64_t count, float centre, float scale);
// to += from * scale
void add_scaled(const float* from, int64_t count, float scale, float* to);
// to = the sum of rows[i] * weights[i]
void weigh_rows(const float* const* rows, const float* weights, int terms, int64_t count,
                float* to);
// to += each of `rows` rows, which are `pitch` apart, times its weight if there are any
void add_rows(const float* from, int64_t pitch, int64_t rows, const float* weights, int64_t count,
              float* to);
// to[i] = the dot product of such a row and `other`
void dot_rows(const float* from, int64_t pitch, int64_t rows, const float* other, int64_t count,
              float* to);
// row = exp(row - centre); returns their sum.
float exponentiate(float* row, int64_t count, float centre);

}  // namespace tare::cpu
