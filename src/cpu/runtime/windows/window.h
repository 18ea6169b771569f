// The geometry of a window that slides over x [N, C, space...], always as three spatial axes.
#pragma once

#include <algorithm>

#include "cpu/runtime/invocation.h"
#include "cpu/runtime/matrix.h"

namespace tare::cpu {

// Tap t of output position o reads the input at o * stride + origin + t * spacing.
struct Slide {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t spacing = 1;
  int64_t origin = 0;
  int64_t pitch = 0;  // the input tensor's stride

  int64_t at(int64_t position, int64_t tap) const {
    return position * stride + origin + tap * spacing;
  }
  bool has(int64_t at) const { return at >= 0 && at < input; }
};

// Pixels that follow one another in a row of the output, under one tap. Those from `begin` to `end`
// see the input: the first of them at `offset`, and the others Window::pixel_step() apart.
struct Run {
  int64_t tap;    // counted from the first that was asked for
  int64_t first;  // the same, for its first pixel
  int64_t count;
  int64_t begin;
  int64_t end;
  int64_t offset;
};

struct Window {
  // From the attributes "size", "stride", "dilation" and "pad", input 0 and the output.
  explicit Window(const Invocation& call);

  int64_t taps() const { return space[0].taps * space[1].taps * space[2].taps; }
  // Of all images together: the rows of the output's matrix.
  int64_t pixels() const {
    return x.shape[0] * space[0].output * space[1].output * space[2].output;
  }
  int64_t pixel_step() const { return space[2].stride * space[2].pitch; }
  Axes pixel_axes() const { return x.axes().without({1}); }
  // The tensors' axis for space[i]; below 2 if they have none.
  int axis_of(int i) const { return x.rank - 3 + i; }

  template <class Body>
  void for_each_run(const Block& pixels, int64_t first_tap, int64_t taps, const Body& body) const;

  // Fills starts[taps][pixels.rows] with each pixel's `channel`, or with `padding`.
  void point(const Block& pixels, int64_t first_tap, int64_t taps, int64_t channel,
             const float* padding, const float** starts) const;

  Tensor x;
  std::array<Slide, 3> space;
};

// As many values as a chunk has channels, for pointers into padding.
const float* zeros();
const float* negative_infinities();

template <class Body>
void Window::for_each_run(const Block& pixels, int64_t first_tap, int64_t taps,
                          const Body& body) const {
  const auto& [d, h, w] = space;
  const auto steps = [&](int64_t distance) {
    return w.stride == 1 ? distance : (distance + w.stride - 1) / w.stride;
  };
  const std::array<int64_t, 3> first = {first_tap / w.taps / h.taps, first_tap / w.taps % h.taps,
                                        first_tap % w.taps};
  for (int64_t done = 0; done < pixels.rows;) {
    const int64_t column = (pixels.row + done) % w.output;
    const int64_t row = (pixels.row + done) / w.output;
    const int64_t plane = row / h.output;
    const int64_t count = std::min(w.output - column, pixels.rows - done);
    const int64_t image = plane / d.output * x.strides[0];
    const int64_t z = d.at(plane % d.output, 0);
    const int64_t y = h.at(row % h.output, 0);

    auto [i, j, k] = first;
    for (int64_t tap = 0; tap < taps; ++tap) {
      Run run{tap, done, count, 0, 0, 0};
      const int64_t deep = z + i * d.spacing;
      const int64_t down = y + j * h.spacing;
      const int64_t across = w.at(column, k);
      if (d.has(deep) && h.has(down) && across < w.input) {
        run.end = std::min(count, steps(w.input - across));
        run.begin = across < 0 ? std::min(run.end, steps(-across)) : 0;
      }
      if (run.begin < run.end) {
        run.offset =
            image + deep * d.pitch + down * h.pitch + (across + run.begin * w.stride) * w.pitch;
      }
      body(run);
      if (++k < w.taps) continue;
      k = 0;
      if (++j < h.taps) continue;
      j = 0;
      ++i;
    }
    done += count;
  }
}

}  // namespace tare::cpu
