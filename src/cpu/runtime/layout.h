// What the CPU's tactics and its operations agree on: the layout of weights, and sizes of scratch.
//
// Engines hold weights and scratch sized by these rules. A later release may use less scratch than
// they give, never more.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/numbers.h"

namespace tare::cpu {

constexpr bool is_byte(DataType type) {
  return type == DataType::kInt8 || type == DataType::kUint8;
}

// The layout "k16" holds a matrix [depth][columns] as panels of 16 columns, each [depth][16]: one
// cache line a row, which is one, two or four vectors. The last panel is only as wide as the
// columns that are left, so nothing is expanded. A convolution's depth is [taps][channels], and its
// groups follow one another.
constexpr int64_t kPanel = 16;

constexpr int64_t packed_bytes(int64_t elements, DataType type) {
  return (elements + kPanel) * size_of(type);  // kernels read whole vectors of a narrow panel
}

// A task of a matrix product computes at most kBlockRows x kBlockColumns sums, kBlockDepth terms at
// a time. A panel of that depth takes half of a 32 KiB L1 cache, and the rest a half of 512 KiB L2.
constexpr int64_t kBlockRows = 144;
constexpr int64_t kBlockColumns = 128;
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kStrip = 2 * kPanel;  // columns of weights that are expanded at once

// Scratch is counted in floats, for one thread.
constexpr int64_t kSumsScratch = kBlockRows * kBlockColumns;
constexpr int64_t kStripScratch = kBlockDepth * kStrip;
constexpr int64_t kGatherScratch = kBlockRows * kBlockDepth;

// `gathers`: the left matrix cannot be read where it lies.
constexpr int64_t product_scratch(bool gathers) {
  return kSumsScratch + kStripScratch + (gathers ? kGatherScratch : 0);
}

// The layout "q16" holds int8 as panels [depth / 4][16][4], so that a lane has four terms of a
// column. Both extents are filled up with zeros; in a transposed convolution, the channels of each
// tap are.
constexpr int64_t kGroupTerms = 4;
constexpr int64_t quad_bytes(int64_t segments, int64_t depth, int64_t columns) {
  return segments * round_up(depth, kGroupTerms) * round_up(columns, kPanel);
}

// A strip of this many bytes' depth and four panels takes half of a 48 KiB L1 cache. Where there is
// no dot product of bytes, both sides are widened, and take twice the room.
constexpr int64_t kByteDepth = 384;
constexpr int64_t kByteStrip = 4 * kPanel;
constexpr int64_t kByteRowsScratch = kBlockRows * kByteDepth / 4;
constexpr int64_t kByteStripScratch = kByteDepth * kByteStrip / 4;
constexpr int64_t kByteScratch = kSumsScratch + 2 * kByteRowsScratch + 2 * kByteStripScratch;

// The layout "b16" is that of kernels/blocks.h. Up to so many rows are multiplied without expanding
// it.
constexpr int64_t kFewRows = 8;
constexpr int64_t block_words(int bits, int64_t depth) { return ceil_div(depth * bits, 32); }
constexpr int64_t few_rows_pitch(int64_t depth) { return round_up(depth, kPanel); }
constexpr int64_t few_rows_shared(int64_t depth) { return 2 * kFewRows * few_rows_pitch(depth); }
constexpr int64_t few_rows_scratch(int64_t blocks) {
  return 2 * (blocks + 1) * kPanel + kFewRows * kBlockColumns;
}

// A tile of a sliding window's input holds at most so many pixels of one panel.
constexpr int64_t kMostLaidPixels = 3072;
constexpr int64_t kMostSlideTaps = 1024;
constexpr int64_t kSlideResults = 256;  // pixels
constexpr int64_t slide_scratch(int64_t pixels, int64_t taps) {
  return (pixels + taps + 1 + kSlideResults + 8) * kPanel;
}
// The pixels behind one row of eight results; a tile has room for those, or for 24 KiB.
constexpr int64_t laid_pixels(int64_t reach_down, int64_t reach_across, int64_t stride) {
  return std::max<int64_t>(reach_down * (7 * stride + reach_across), 384);
}

// A vector of fewer channels than this is too short to be worth a pointer of its own.
constexpr int64_t kFewChannels = 8;

// Depthwise convolution and pooling keep a pointer for each tap of each pixel on the stack.
constexpr int64_t kMaxWindowTaps = kBlockDepth;
constexpr int64_t kWindowScratch = kSumsScratch + kStripScratch;

// Attention takes as many queries at once as keeps their scores within about 256 KiB.
constexpr int64_t attention_rows(int64_t keys) {
  return std::clamp<int64_t>(65536 / std::max<int64_t>(keys, 1), 12, kBlockRows);
}
constexpr int64_t scores_pitch(int64_t keys) { return round_up(keys, 2 * kPanel) + kPanel; }
constexpr int64_t attention_scratch(int64_t keys) {
  // The bound of attention_rows() * scores_pitch() for any number of keys up to this one.
  const int64_t scores = std::max(12 * scores_pitch(keys), 65536 + kBlockRows * 3 * kPanel);
  return product_scratch(true) + std::min(scores, kBlockRows * scores_pitch(keys));
}

// A recurrent layer keeps two states and four gates' sums for each sequence and direction.
constexpr int64_t kRecurrentRows = 6;
constexpr int64_t recurrent_pitch(int64_t hidden) { return round_up(hidden, 2 * kPanel); }
constexpr int64_t recurrent_scratch(int64_t hidden) {
  return std::max(product_scratch(false), recurrent_pitch(hidden));
}

// Winograd's F(4x4, 3x3) turns tiles of 6x6 inputs into 4x4 outputs.
constexpr int64_t kTileSide = 4;
constexpr int64_t kTilePoints = 36;
constexpr int64_t tiles_along(int64_t pixels, int64_t dilation) {
  const int64_t span = kTileSide * dilation;
  return pixels / span * dilation + std::min(pixels % span, dilation);
}

// How a Winograd convolution is cut into tasks. Each size is the most that one task takes.
struct WinogradBlocks {
  int64_t tiles = 0;
  int64_t depth = 0;      // input channels at a time
  int64_t columns = 0;    // output channels whose sums wait for the next input channels
  bool prepares = false;  // the weights are transformed once for all tasks, not by each

  // Floats from one point to the next. An odd number of cache lines spreads them over the sets.
  static constexpr int64_t pitch(int64_t floats) { return round_up(floats, 2 * kPanel) + kPanel; }
  int64_t inputs_pitch() const { return pitch(tiles * depth); }
  int64_t weights_pitch() const { return pitch(depth * kPanel); }
  int64_t sums_pitch() const { return pitch(tiles * kPanel); }
  int64_t panel_floats() const { return kTilePoints * weights_pitch(); }

  int64_t taps_scratch() const { return 9 * depth * kPanel; }
  int64_t inputs_scratch() const { return kTilePoints * inputs_pitch(); }
  int64_t sums_scratch() const { return kTilePoints * sums_pitch() * (columns / kPanel); }
  int64_t scratch() const {
    return taps_scratch() + inputs_scratch() + sums_scratch() +
           (prepares ? 0 : 6 * weights_pitch());
  }
  int64_t shared_scratch(int64_t chunks, int64_t filters) const {
    return prepares ? chunks * ceil_div(filters, kPanel) * panel_floats() : 0;
  }
};

constexpr int64_t kWideScratch = 2;    // for a float or an int64
constexpr int64_t kRankedScratch = 4;  // for one with its position, or a box

}  // namespace tare::cpu
