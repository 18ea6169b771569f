// What convolutions of floats and of bytes share.
#pragma once

#include <numeric>

#include "cpu/runtime/epilogue.h"
#include "cpu/runtime/windows/window.h"

namespace tare::cpu {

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

// From the attributes of Window, "groups" and "transposed".
struct ConvShape {
  explicit ConvShape(const Invocation& call)
      : window(call),
        groups(call.integer("groups", 0, 1, kMaxElements)),
        transposed(call.flag("transposed")),
        channels(window.x.shape[1] / groups),
        filters(call.output().shape[1] / groups) {
    call.expect(
        channels * groups == window.x.shape[1] && filters * groups == call.output().shape[1],
        "channels that its groups divide");
  }

  template <class Body>
  void for_each_phase(const Body& body) const {
    if (!transposed) return body(Phase(window));
    const auto phases = [&](int i) {
      return std::min(window.space[i].stride, window.space[i].output);
    };
    for (int64_t index = 0; index < phases(0) * phases(1) * phases(2); ++index) {
      Phase phase(window);
      for (int64_t i = 2, rest = index; i >= 0 && window.axis_of(i) >= 2; rest /= phases(i--)) {
        phase.narrow(i, rest % phases(i));
      }
      body(phase);
    }
  }

  // Checks input 1 for weights as ops::Conv has them.
  void expect_weights(const Invocation& call) const {
    const Tensor& w = call.input(1);
    call.expect(w.rank == window.x.rank &&
                    w.shape[0] == (transposed ? channels : filters) * groups &&
                    w.shape[1] == (transposed ? filters : channels) &&
                    w.count(Axes::range(2, w.rank)) == window.taps(),
                "weights for its channels and taps");
  }
  // One group of those, as a matrix [taps][channels] by [filters].
  Matrix weights_of(Tensor w, int64_t group) const {
    const int channel_axis = transposed ? 0 : 1;
    w.shape[0] = transposed ? channels : filters;
    Axes depth = Axes::range(2, w.rank);
    depth.push_back(channel_axis);
    return {w, depth, {1 - channel_axis}, group * w.shape[0] * w.strides[0]};
  }

  Window window;
  int64_t groups;
  bool transposed;
  int64_t channels;  // of one group
  int64_t filters;
};

}  // namespace tare::cpu
