// "depthwise.k16": one filter for each channel of a channels-last float32 x. The weights are a
// matrix [taps][channels] in that layout. Attributes: those of Window, and "weight_type".
#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/windows/channelwise.h"

namespace tare::cpu {

void depthwise_k16(const Invocation& call) {
  call.expect_views(2);
  const Window window(call);
  const Right weights(call, window.taps(), window.x.shape[1]);
  const Epilogue epilogue(call, window.pixel_axes(), {1});

  for_each_window_block(call, window, zeros(), [&](const Block& block, LeftRows left, float* sums) {
    RowTables tables;
    for (Block strip = block; left.offset < block.columns; left.offset += strip.columns) {
      strip.column = block.column + left.offset;
      strip.columns =
          weights.strip_width(strip.column, block.column + block.columns, block.columns);
      Results results{strip.rows, strip.columns, sums, strip.columns};
      const bool finishes = epilogue.direct(strip, tables, results);
      const Block factors{0, left.taps, strip.column, strip.columns};
      combine_taps(Combine::kWeigh, left, weights.strip(factors, sums + kSumsScratch), results);
      if (!finishes) epilogue.store(strip, sums, strip.columns);
    }
  });
}

}  // namespace tare::cpu
