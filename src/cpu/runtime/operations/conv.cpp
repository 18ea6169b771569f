// Convolution as a matrix product, with a row for each pixel of the output.
//
// "conv": x and w as ops::Conv has them. "conv.k16": w is in that layout, of "weight_type".
// Attributes: those of Window, "groups" and "transposed".
#include <numeric>

#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/product.h"
#include "cpu/runtime/window.h"

namespace tare::cpu {
namespace {

// An ordinary convolution that gives some of the output's positions from some of the weights' taps.
// A transposed convolution is one of these for each remainder of its strides.
struct Phase {
  explicit Phase(const Window& whole) : window(whole), whole_space(whole.space) {}

  // Keeps the positions `remainder`, `remainder` + stride, ... of a transposed convolution.
  void narrow(int i, int64_t remainder) {
    const Slide& whole = whole_space[i];
    const int64_t common = std::gcd(whole.stride, whole.spacing);
    const auto reach = [&](int64_t tap) { return remainder - whole.origin - tap * whole.spacing; };
    tap_step[i] = whole.stride / common;
    while (first_tap[i] < whole.taps && reach(first_tap[i]) % whole.stride != 0) ++first_tap[i];

    Slide& slide = window.space[i];
    slide.output = ceil_div(whole.output - remainder, whole.stride);
    slide.taps = ceil_div(whole.taps - first_tap[i], tap_step[i]);
    slide.stride = 1;
    slide.spacing = -whole.spacing / common;
    slide.origin = reach(first_tap[i]) / whole.stride;
    lattice.origin[window.axis_of(i)] = remainder;
    lattice.step[window.axis_of(i)] = whole.stride;
  }

  int64_t weight_tap(int64_t tap) const {
    int64_t index = 0;
    for (int64_t i = 2, inner = 1; i >= 0; inner *= whole_space[i--].taps) {
      index += (first_tap[i] + tap % window.space[i].taps * tap_step[i]) * inner;
      tap /= window.space[i].taps;
    }
    return index;
  }
  bool has_all_taps() const { return tap_step == std::array<int64_t, 3>{1, 1, 1}; }

  Window window;
  std::array<Slide, 3> whole_space;
  Lattice lattice;
  std::array<int64_t, 3> first_tap = {0, 0, 0};
  std::array<int64_t, 3> tap_step = {1, 1, 1};
};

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

class Convolution {
 public:
  explicit Convolution(const Invocation& call)
      : call_(call),
        window_(call),
        groups_(call.integer("groups", 0, 1, kMaxElements)),
        transposed_(call.flag("transposed")),
        channels_(window_.x.shape[1] / groups_),
        filters_(call.output().shape[1] / groups_) {
    call.expect(
        channels_ * groups_ == window_.x.shape[1] && filters_ * groups_ == call.output().shape[1],
        "channels that its groups divide");
  }

  void run_packed() const {
    const Right weights(call_, checked_multiply(window_.taps(), channels_), filters_, groups_);
    run([&](int64_t group) { return weights.group(group); });
  }

  void run_strided() const {
    Tensor w = call_.input(1);
    const int channel_axis = transposed_ ? 0 : 1;
    const int64_t per_group = transposed_ ? channels_ : filters_;
    call_.expect(w.rank == window_.x.rank && w.shape[0] == per_group * groups_ &&
                     w.shape[1] == (transposed_ ? filters_ : channels_) &&
                     w.count(Axes::range(2, w.rank)) == window_.taps(),
                 "weights for its channels and taps");
    w.shape[0] = per_group;
    Axes depth = Axes::range(2, w.rank);
    depth.push_back(channel_axis);
    run([&](int64_t group) {
      return Right({w, depth, {1 - channel_axis}, group * per_group * w.strides[0]});
    });
  }

 private:
  template <class WeightsOf>
  void run(const WeightsOf& weights_of) const {
    if (!transposed_) return run_phase(Phase(window_), weights_of);
    const auto phases = [&](int i) {
      return std::min(window_.space[i].stride, window_.space[i].output);
    };
    for (int64_t index = 0; index < phases(0) * phases(1) * phases(2); ++index) {
      Phase phase(window_);
      for (int64_t i = 2, rest = index; i >= 0 && window_.axis_of(i) >= 2; rest /= phases(i--)) {
        phase.narrow(i, rest % phases(i));
      }
      run_phase(phase, weights_of);
    }
  }

  template <class WeightsOf>
  void run_phase(const Phase& phase, const WeightsOf& weights_of) const {
    const Epilogue epilogue(call_, window_.pixel_axes(), {1}, DataType::kFloat32, phase.lattice);
    const bool gathers =
        window_.x.count() > 0 && (!window_.x.is_dense_along(1) || channels_ < kFewChannels);
    const int64_t pixels = phase.window.pixels();
    const Tiling tiling(pixels, filters_, groups_, call_.threads());
    const Work work{
        .tasks = groups_ * tiling.blocks(),
        .cycles = product_cycles(pixels * filters_ * groups_, phase.window.taps() * channels_),
        .scratch = product_scratch(gathers)};
    call_.run(work, [&](int64_t task, float* scratch) {
      const int64_t group = task % groups_;
      const Block block = tiling.block(task / groups_);
      Block at = block;
      at.column += group * filters_;
      multiply_block(Patches(phase, group, channels_, gathers), weights_of(group), block, epilogue,
                     at, scratch);
    });
  }

  const Invocation& call_;
  Window window_;
  int64_t groups_;
  bool transposed_;
  int64_t channels_;  // of one group
  int64_t filters_;
};

}  // namespace

void conv(const Invocation& call) {
  call.expect_views(2);
  Convolution(call).run_strided();
}

void conv_k16(const Invocation& call) {
  call.expect_views(2);
  Convolution(call).run_packed();
}

}  // namespace tare::cpu
