#include "cpu/kernels/slides.h"

#include <algorithm>

#include "cpu/runtime/layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/slides.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/unroll.h"
#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tare::cpu::HWY_NAMESPACE {
namespace {

constexpr Floats d;

template <class T>
void lay_as(const Plane& plane, int64_t pixels, int64_t channels, float* to) {
  const T* from = reinterpret_cast<const T*>(plane.data);
  const int64_t step = plane.strides.row;
  if (channels == kPanel) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < pixels; ++i, from += step, to += kPanel) {
      for (int64_t c = 0; c < kPanel; c += kLanes)
        hn::StoreU(load_as_floats(from + c, kLanes), d, to + c);
    }
    return;
  }
  for (int64_t i = 0; i < pixels; ++i, from += step, to += kPanel) {
    for (int64_t c = 0; c < kPanel; c += kLanes) {
      hn::StoreU(
          c < channels ? load_as_floats(from + c, std::min(kLanes, channels - c)) : hn::Zero(d), d,
          to + c);
    }
  }
}

// kStride is the distance between windows, where that is known, so that no address needs a
// register.
template <bool kWeighs, int64_t kStride>
void slide_row(const SlidingWindow window, const float* row, int64_t columns, float* to) {
  const int64_t stride = kStride > 0 ? kStride : window.pixel.column;
  for (int64_t column = 0; column < columns; column += kSlidePixels) {
    for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
      FloatVector sums[kSlidePixels];
      TARE_EACH(i, kSlidePixels) sums[i] = hn::Set(d, kWeighs ? 0 : -INFINITY);
      int64_t weight = lane;
      for (int64_t j = 0; j < window.taps_down; ++j) {
        const float* x = row + column * stride + j * window.tap.row + lane;
        for (int64_t k = 0; k < window.taps_across;
             ++k, x += window.tap.column, weight += window.weights.step) {
          if constexpr (kWeighs) {
            const FloatVector factors = hn::LoadU(d, window.weights.data + weight);
            TARE_EACH(i, kSlidePixels)
            sums[i] = hn::MulAdd(hn::LoadU(d, x + i * stride), factors, sums[i]);
          } else {
            TARE_EACH(i, kSlidePixels) sums[i] = at_least(sums[i], hn::LoadU(d, x + i * stride));
          }
        }
      }
      float* const first = to + column * kPanel + (lane ^ (window.turn & ~(kLanes - 1)));
      if (kWeighs && window.turn != 0) {
        const auto order = hn::IndicesFromVec(
            d, hn::Xor(hn::Iota(Ints(), 0),
                       hn::Set(Ints(), static_cast<int32_t>(window.turn % kLanes))));
        TARE_EACH(i, kSlidePixels)
        sums[i] = hn::TableLookupLanes(sums[i], order) + hn::LoadU(d, first + i * kPanel);
      }
      TARE_EACH(i, kSlidePixels) {
        if (column + i < columns) hn::StoreU(sums[i], d, first + i * kPanel);
      }
    }
  }
}

}  // namespace

void lay_pixels(const Plane& from, int64_t pixels, int64_t channels, float* to) {
  if (from.type == DataType::kFloat32) return lay_as<float>(from, pixels, channels, to);
  if (from.type == DataType::kInt8) return lay_as<int8_t>(from, pixels, channels, to);
  lay_as<uint8_t>(from, pixels, channels, to);
}

void slide(const SlidingWindow& window, int64_t rows, int64_t columns, float* to) {
  auto* kernel = slide_row<true, 0>;
  if (window.pixel.column == kPanel) kernel = slide_row<true, kPanel>;
  if (window.pixel.column == 2 * kPanel) kernel = slide_row<true, 2 * kPanel>;
  if (window.weights.data == nullptr) kernel = slide_row<false, 0>;
  for (int64_t row = 0; row < rows; ++row) {
    kernel(window, window.pixels + row * window.pixel.row, columns, to + row * columns * kPanel);
  }
}

}  // namespace tare::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tare::cpu {

HWY_EXPORT(lay_pixels);
void lay_pixels(const Plane& from, int64_t pixels, int64_t channels, float* to) {
  HWY_DYNAMIC_DISPATCH(lay_pixels)(from, pixels, channels, to);
}

HWY_EXPORT(slide);
void slide(const SlidingWindow& window, int64_t rows, int64_t columns, float* to) {
  HWY_DYNAMIC_DISPATCH(slide)(window, rows, columns, to);
}

}  // namespace tare::cpu
#endif
