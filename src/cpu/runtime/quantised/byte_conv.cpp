// "conv.bytes": x is int8 or uint8, and the sums are exact. w is int8, as ops::Conv has it, or in
// the layout q16. Attributes: those of ConvShape, "fill" and "packed".
#include <cstring>
#include <utility>

#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/quantised/byte_product.h"
#include "cpu/runtime/windows/phase.h"

namespace tare::cpu {
namespace {

// The patches of one group's channels.
class BytePatches final : public ByteLeft {
 public:
  BytePatches(const ConvShape& conv, const Phase& phase, int64_t group, int fill)
      : ByteLeft(conv.window.x.type, conv.transposed ? phase.window.taps() : 1,
                 (conv.transposed ? 1 : conv.window.taps()) * conv.channels),
        phase_(phase),
        window_(phase.window),
        channels_(conv.channels),
        fill_(fill),
        data_(window_.x.data + group * channels_ * window_.x.strides[1]) {}

  int64_t right_segment(int64_t segment) const override { return phase_.weight_tap(segment); }

  // Where each result sees the one pixel at its own position.
  std::optional<Rows> in_place(const Block& block, const Terms& terms) const override {
    for (const Slide& slide : window_.space) {
      if (slide.taps != 1 || slide.stride != 1 || slide.origin != 0 || slide.output != slide.input)
        return {};
    }
    const Fold pixels(window_.x, window_.pixel_axes());
    const Fold::Run run = pixels.run(block.row);
    if (run.length < block.rows || window_.x.strides[1] != 1) return {};
    return Rows{data_ + run.offset + terms.first, pixels.stride()};
  }

  void gather(const Block& block, const Terms& terms, std::byte* to, int64_t pitch) const override {
    const Slide& w = window_.space[2];
    const Strides strides{window_.pixel_step(), window_.x.strides[1]};
    const int64_t skipped = terms.first / channels_;
    const int64_t taps = ceil_div(terms.first + terms.count, channels_) - skipped;
    // A row of a window whose pixels follow one another is copied at once, away from the edges.
    const bool joins = terms.count == window_.taps() * channels_ && w.spacing == 1 &&
                       w.pitch == channels_ && (strides.column == 1 || channels_ == 1);
    int64_t known = -1;  // the run whose inner pixels these are
    std::pair<int64_t, int64_t> inner;
    window_.for_each_run(block, terms.segment + skipped, taps, [&](const Run& run) {
      const int64_t start = (skipped + run.tap) * channels_ - terms.first;
      const int64_t channel = std::max<int64_t>(-start, 0);
      const int64_t count = std::min(channels_, terms.count - start) - channel;
      std::byte* const rows = to + run.first * pitch + start + channel;
      const auto copy = [&](int64_t begin, int64_t end, int64_t bytes) {
        if (begin >= end) return;
        const std::byte* from =
            data_ + run.offset + (begin - run.begin) * strides.row + channel * strides.column;
        copy_bytes(from, {strides.row, joins ? 1 : strides.column}, rows + begin * pitch, pitch,
                   end - begin, bytes);
      };
      for (int64_t i = 0; i < run.begin; ++i) std::memset(rows + i * pitch, fill_, count);
      for (int64_t i = run.end; i < run.count; ++i) std::memset(rows + i * pitch, fill_, count);
      if (!joins || run.begin == run.end) return copy(run.begin, run.end, count);

      if (std::exchange(known, run.first) != run.first)
        inner = inner_pixels(block.row + run.first, run.count);
      const auto [first, end] = inner;
      if (first >= end) return copy(run.begin, run.end, count);
      copy(run.begin, first, count);
      copy(end, run.end, count);
      if (run.tap % w.taps == 0) copy(first, end, w.taps * count);
    });
  }

 private:
  // Those of a run of pixels whose windows lie within the input's width.
  std::pair<int64_t, int64_t> inner_pixels(int64_t pixel, int64_t count) const {
    const Slide& w = window_.space[2];
    const int64_t left = w.at(pixel % w.output, 0);
    return {left >= 0 ? 0 : ceil_div(-left, w.stride),
            std::min(count, floor_div(w.input - w.taps - left, w.stride) + 1)};
  }

  const Phase& phase_;
  const Window& window_;
  int64_t channels_;
  int fill_;
  const std::byte* data_;
};

}  // namespace

void conv_bytes(const Invocation& call) {
  call.expect_views(2);
  const ConvShape conv(call);
  const auto fill = static_cast<int>(call.integer("fill", 0, -128, 255));
  call.expect(is_byte(conv.window.x.type), "bytes");
  const int64_t segments = conv.transposed ? conv.window.taps() : 1;
  const int64_t depth = checked_multiply(conv.window.taps() / segments, conv.channels);
  std::optional<ByteRight> packed;
  if (call.flag("packed")) {
    packed.emplace(call, segments, depth, conv.filters, conv.groups);
  } else {
    conv.expect_weights(call);
  }
  conv.for_each_phase([&](const Phase& phase) {
    const Epilogue epilogue(call, conv.window.pixel_axes(), {1}, sums_type(call), phase.lattice);
    const int64_t pixels = phase.window.pixels();
    const Tiling tiling(pixels, conv.filters, conv.groups, call.threads());
    const Work work{.tasks = conv.groups * tiling.blocks(),
                    .cycles = product_cycles(pixels * conv.filters * conv.groups,
                                             phase.window.taps() * conv.channels / kGroupTerms),
                    .scratch = kByteScratch};
    call.run(work, [&](int64_t task, float* scratch) {
      const int64_t group = task % conv.groups;
      const Block block = tiling.block(task / conv.groups);
      Block at = block;
      at.column += group * conv.filters;
      const ByteRight right =
          packed ? packed->group(group) : ByteRight(conv.weights_of(call.input(1), group), depth);
      multiply_bytes(BytePatches(conv, phase, group, fill), right, block, epilogue, at, scratch);
    });
  });
}

}  // namespace tare::cpu
