// The transforms of Winograd's F(4x4, 3x3). Each of a tile's 36 points has a matrix of its own, and
// those are `pitch` floats apart.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/runtime/layout.h"

namespace tare::cpu {

// One tile's 6x6 pixels become a row of `channels`, a multiple of 16, at each point.
void transform_inputs(const std::array<const float*, kTilePoints>& pixels, int64_t channels,
                      float* to, int64_t pitch);

// Nine panels, whose rows are `step` apart, become a panel [channels][16] at each of the six points
// of one row.
void transform_weights(const std::array<const float*, 9>& taps, int64_t step, int64_t channels,
                       int row, float* to, int64_t pitch);

// The sums [tiles][16] of tiles that lie side by side become pixels [4][4 * tiles][16].
void transform_sums(const float* sums, int64_t pitch, int64_t tiles, float* to);

// A tile's errors are in proportion to its largest inputs, and one NaN spoils all of it. So a pixel
// is doubtful if it is far smaller than the tile's corners, which between them see every input, or
// if one of those is not finite. Bit 4 * y + x of the answer is set for each such pixel. `corner`
// is the first that transform_sums() gave, and only the first `columns` of each pixel count.
uint32_t doubtful_pixels(const float* corner, int64_t row_pitch, int64_t columns);

}  // namespace tare::cpu
