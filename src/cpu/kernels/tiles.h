// The register-tiled inner loops: matrix product, depthwise convolution and pooling.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

namespace tare::cpu {

// The epilogues that are common enough to be done in registers:
//   clamp(leaky(sum * scale + bias + residual)), or with the residual added last.
struct Finish {
  enum class Residual : uint8_t { kNone, kFirst, kLast };

  const float* scale = nullptr;  // by column
  const float* bias = nullptr;   // by column
  Residual residual = Residual::kNone;
  bool leaks = false;
  bool clamps = false;
  float slope = 1;
  float low = -INFINITY;
  float high = INFINITY;
};

// Where a kernel's results go: to `sums`, or with a `finish` through that to `outputs`.
struct Results {
  int64_t rows = 0;
  int64_t columns = 0;
  float* sums = nullptr;  // with room for whole panels
  int64_t sums_pitch = 0;

  const Finish* finish = nullptr;
  float* const* outputs = nullptr;  // each row's start
  const float* const* residuals = nullptr;
  int64_t first_column = 0;  // of those rows, and of the scale and bias
};

// The left operand, by pointers, so that windows and padding need no copy.
struct LeftRows {
  const float* const* starts = nullptr;  // [taps][pitch]
  int64_t pitch = 0;
  int64_t taps = 1;
  int64_t depth = 0;   // of each tap
  int64_t offset = 0;  // added to every start
  int64_t step = 1;    // from one element of a row to the next
};

// The right operand. Whole vectors are read even where a panel is narrower.
struct Panels {
  const float* data = nullptr;
  int64_t step = 0;   // from one row to the next
  int64_t pitch = 0;  // from one panel to the next
};

// Memory to bring into the cache meanwhile.
struct Ahead {
  const std::byte* data = nullptr;
  int64_t bytes = 0;
  int64_t pitch = 0;  // as much again lies this far on, for tiles that span two panels
};

// The columns that multiply() is best given at once: one panel or two.
int64_t strip_columns();

// results = left * right, added to what is in `sums` if it `resumes`. Each sum takes its terms in
// order, so no way of cutting a product into blocks changes its value.
void multiply(const LeftRows& left, const Panels& right, const Results& results, bool resumes,
              Ahead ahead = {});

// Combines the taps of each row, column by column. Only kWeigh uses `weights`, [taps][columns].
enum class Combine : uint8_t { kWeigh, kSum, kMax };
void combine_taps(Combine how, const LeftRows& left, const Panels& weights, const Results& results);

// Applies results.finish to sums that are already in memory.
void finish_sums(const Results& results);

}  // namespace tare::cpu
