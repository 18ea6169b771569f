#include "cpu/runtime/windows/window.h"

#include <cmath>

#include "cpu/runtime/layout.h"

namespace tare::cpu {
namespace {

constexpr int64_t kLargest = int64_t{1} << 24;  // keeps every position far from overflow

constexpr std::array<float, kBlockDepth> filled(float value) {
  std::array<float, kBlockDepth> values = {};
  values.fill(value);
  return values;
}

}  // namespace

Window::Window(const Invocation& call) : x(call.input(0)) {
  const Tensor& y = call.output();
  call.expect(x.rank >= 3 && x.rank <= 5 && y.rank == x.rank && y.shape[0] == x.shape[0],
              "the same images, of one to three axes, in its input and output");
  for (int i = 0; i < 3; ++i) {
    const int axis = axis_of(i);
    if (axis < 2) continue;
    space[i] = {.input = x.shape[axis],
                .output = y.shape[axis],
                .taps = call.integer("size", axis - 2, 1, kLargest),
                .stride = call.integer("stride", axis - 2, 1, kLargest),
                .spacing = call.integer("dilation", axis - 2, 1, kLargest),
                .origin = -call.integer("pad", axis - 2, -kMaxElements, kMaxElements),
                .pitch = x.strides[axis]};
  }
  call.expect(space[0].taps * space[1].taps <= kMaxElements / space[2].taps, "a smaller window");
}

void Window::point(const Block& pixels, int64_t first_tap, int64_t taps, int64_t channel,
                   const float* padding, const float** starts) const {
  const int64_t step = pixel_step();
  for_each_run(pixels, first_tap, taps, [&](const Run& run) {
    const float** to = starts + run.tap * pixels.rows + run.first;
    const float* pixel = x.floats() + run.offset + channel;
    int64_t i = 0;
    for (; i < run.begin; ++i) to[i] = padding;
#pragma GCC unroll 4
    for (; i < run.end; ++i, pixel += step) to[i] = pixel;
    for (; i < run.count; ++i) to[i] = padding;
  });
}

const float* zeros() {
  alignas(64) static constexpr auto kValues = filled(0);
  return kValues.data();
}

const float* negative_infinities() {
  alignas(64) static constexpr auto kValues = filled(-INFINITY);
  return kValues.data();
}

}  // namespace tare::cpu
