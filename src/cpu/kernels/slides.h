// Windows that slide over one panel of channels, laid out as pixels of 16 floats in the L1 cache.
#pragma once

#include "cpu/kernels/stages.h"
#include "cpu/kernels/tiles.h"

namespace tare::cpu {

// The rows of `from` are pixels, and its first `channels` columns are dense.
void lay_pixels(const Plane& from, int64_t pixels, int64_t channels, float* to);

constexpr int64_t kSlidePixels = 8;  // a row is computed up to the next multiple of this

// All distances are in floats.
struct SlidingWindow {
  const float* pixels = nullptr;
  int64_t taps_down = 1;
  int64_t taps_across = 1;
  Strides tap;          // from one tap to the next
  Strides pixel;        // from one result's window to the next
  Panels weights = {};  // [taps][16]; without any, the results are the maxima
  // If not 0, channel c's sum is added to what channel c ^ turn has.
  int turn = 0;
};
// Leaves the results dense, as [rows][columns][16], and may read kSlidePixels pixels more.
void slide(const SlidingWindow& window, int64_t rows, int64_t columns, float* to);

}  // namespace tare::cpu
