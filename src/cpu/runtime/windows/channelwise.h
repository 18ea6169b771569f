// Windows that treat each channel by itself, on channels-last float32: depthwise and pooling.
#pragma once

#include "cpu/runtime/product.h"
#include "cpu/runtime/windows/window.h"

namespace tare::cpu {

inline bool is_channelwise(const Window& window) {
  return (window.x.is_dense_along(1) || window.x.count() == 0) && window.taps() <= kMaxWindowTaps;
}

// Calls body(block, left, scratch) for blocks of pixels and channels that cover the output.
template <class Body>
void for_each_window_block(const Invocation& call, const Window& window, const float* padding,
                           const Body& body) {
  const int64_t channels = window.x.shape[1];
  const int64_t taps = window.taps();
  call.expect(is_channelwise(window) && call.output().shape[1] == channels,
              "a small window on the same dense channels as its output's");

  const int64_t most_rows = std::min<int64_t>(kBlockRows, std::tuple_size_v<RowStarts> / taps);
  const int64_t most_columns = std::min(kBlockColumns, kStripScratch / taps / kPanel * kPanel);
  const Tiling tiling(window.pixels(), channels, 1, call.threads(), most_rows, most_columns);
  const Work work{.tasks = tiling.blocks(),
                  .cycles = product_cycles(call.output().count(), 2 * taps),
                  .scratch = kWindowScratch};
  call.run(work, [&](int64_t task, float* scratch) {
    const Block block = tiling.block(task);
    RowStarts starts;
    window.point(block, 0, taps, block.column, padding, starts.data());
    body(block, LeftRows{.starts = starts.data(), .pitch = block.rows, .taps = taps}, scratch);
  });
}

}  // namespace tare::cpu
