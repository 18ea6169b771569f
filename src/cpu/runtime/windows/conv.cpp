// Convolution as a matrix product, with a row for each pixel of the output.
//
// "conv": x and w as ops::Conv has them. "conv.k16": w is in that layout, of "weight_type".
// Attributes: those of Window, "groups" and "transposed".
#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/product.h"
#include "cpu/runtime/windows/phase.h"

namespace tare::cpu {
namespace {

// The patches of one group's channels.
class Patches final : public Left {
 public:
  Patches(const Phase& phase, int64_t group, int64_t channels, bool gathers)
      : phase_(phase), first_channel_(group * channels), channels_(channels), gathers_(gathers) {}

  Depth depth() const override {
    const int64_t most = gathers_ ? kBlockDepth : kMostPointedTaps;
    return {phase_.window.taps(), channels_, phase_.has_all_taps() ? most : 1};
  }
  bool gathers() const override { return gathers_; }
  int64_t right_row(const Chunk& chunk) const override {
    return phase_.weight_tap(chunk.tap) * channels_ + chunk.channel;
  }

  LeftRows rows(const Block& block, const Chunk& chunk, RowStarts& starts,
                float* buffer) const override {
    if (gathers_) {
      gather(block, chunk, buffer);
      for (int64_t i = 0; i < block.rows; ++i) starts[i] = buffer + i;
      return {.starts = starts.data(), .depth = chunk.depth(), .step = kBlockRows};
    }
    phase_.window.point(block, chunk.tap, chunk.taps, first_channel_ + chunk.channel, zeros(),
                        starts.data());
    return {
        .starts = starts.data(), .pitch = block.rows, .taps = chunk.taps, .depth = chunk.channels};
  }

 private:
  // As [depth][pixels], which for a planar image copies whole runs of its rows.
  void gather(const Block& block, const Chunk& chunk, float* buffer) const {
    const Window& window = phase_.window;
    const Tensor& x = window.x;
    const int64_t channel = (first_channel_ + chunk.channel) * x.strides[1];
    window.for_each_run(block, chunk.tap, chunk.taps, [&](const Run& run) {
      float* to = buffer + run.tap * chunk.channels * kBlockRows + run.first;
      for (int64_t c = 0; c < chunk.channels && run.end - run.begin < run.count; ++c) {
        std::fill_n(to + c * kBlockRows, run.count, 0.0F);
      }
      if (run.begin == run.end) return;
      load_block(x.data + (run.offset + channel) * size_of(x.type), x.type,
                 {x.strides[1], window.pixel_step()}, chunk.channels, run.end - run.begin,
                 to + run.begin, kBlockRows);
    });
  }

  const Phase& phase_;
  int64_t first_channel_;
  int64_t channels_;
  bool gathers_;
};

template <class WeightsOf>
void convolve_floats(const Invocation& call, const ConvShape& conv, const WeightsOf& weights_of) {
  const Tensor& x = conv.window.x;
  const bool gathers = x.count() > 0 && (!x.is_dense_along(1) || conv.channels < kFewChannels);
  conv.for_each_phase([&](const Phase& phase) {
    const Epilogue epilogue(call, conv.window.pixel_axes(), {1}, DataType::kFloat32, phase.lattice);
    const int64_t pixels = phase.window.pixels();
    const Tiling tiling(pixels, conv.filters, conv.groups, call.threads());
    const Work work{.tasks = conv.groups * tiling.blocks(),
                    .cycles = product_cycles(pixels * conv.filters * conv.groups,
                                             phase.window.taps() * conv.channels),
                    .scratch = product_scratch(gathers)};
    call.run(work, [&](int64_t task, float* scratch) {
      const int64_t group = task % conv.groups;
      const Block block = tiling.block(task / conv.groups);
      Block at = block;
      at.column += group * conv.filters;
      multiply_block(Patches(phase, group, conv.channels, gathers), weights_of(group), block,
                     epilogue, at, scratch);
    });
  });
}

}  // namespace

void conv(const Invocation& call) {
  call.expect_views(2);
  const ConvShape shape(call);
  shape.expect_weights(call);
  convolve_floats(call, shape,
                  [&](int64_t group) { return Right(shape.weights_of(call.input(1), group)); });
}

void conv_k16(const Invocation& call) {
  call.expect_views(2);
  const ConvShape shape(call);
  const Right weights(call, checked_multiply(shape.window.taps(), shape.channels), shape.filters,
                      shape.groups);
  convolve_floats(call, shape, [&](int64_t group) { return weights.group(group); });
}

}  // namespace tare::cpu
