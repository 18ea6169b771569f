// A filter of three taps and four outputs is evaluated at 0, +a, -a, +b, -b and infinity. The usual
// a = 1 and b = 2 save nothing where multiply-adds are fused, and these have a smaller error. The
// divisions of the interpolation are made on the sums, as weights are transformed more often.
#include "cpu/kernels/winograd.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/winograd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/unroll.h"

HWY_BEFORE_NAMESPACE();
namespace tare::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> d;
constexpr int64_t kLanes = hn::MaxLanes(d);
using V = hn::Vec<decltype(d)>;

constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kAA = kA * kA;
constexpr float kBB = kB * kB;

// factor * x + y
HWY_INLINE V add(float factor, V x, V y) { return hn::MulAdd(hn::Set(d, factor), x, y); }
HWY_INLINE V subtract(float factor, V x, V y) { return hn::NegMulAdd(hn::Set(d, factor), x, y); }
HWY_INLINE V times(float factor, V x) { return hn::Set(d, factor) * x; }

HWY_INLINE void input_line(const V (&x)[6], V (&to)[6]) {
  const V even_a = subtract(kBB, x[2], x[4]);
  const V odd_a = subtract(kBB, x[1], x[3]);
  const V even_b = subtract(kAA, x[2], x[4]);
  const V odd_b = subtract(kAA, x[1], x[3]);
  to[0] = add(kAA * kBB, x[0], subtract(kAA + kBB, x[2], x[4]));
  to[1] = add(kA, odd_a, even_a);
  to[2] = subtract(kA, odd_a, even_a);
  to[3] = add(kB, odd_b, even_b);
  to[4] = subtract(kB, odd_b, even_b);
  to[5] = add(kAA * kBB, x[1], subtract(kAA + kBB, x[3], x[5]));
}

HWY_INLINE void weight_line(V first, V middle, V last, V (&to)[6]) {
  const V even_a = add(kAA, last, first);
  const V even_b = add(kBB, last, first);
  to[0] = first;
  to[1] = add(kA, middle, even_a);
  to[2] = subtract(kA, middle, even_a);
  to[3] = add(kB, middle, even_b);
  to[4] = subtract(kB, middle, even_b);
  to[5] = last;
}

HWY_INLINE void output_line(const V (&x)[6], V (&to)[4]) {
  constexpr float kOverA = 1 / (2 * kAA * (kAA - kBB));
  constexpr float kOverB = 1 / (2 * kBB * (kBB - kAA));
  const V even_a = x[1] + x[2];
  const V odd_a = x[1] - x[2];
  const V even_b = x[3] + x[4];
  const V odd_b = x[3] - x[4];
  to[0] = add(kOverA, even_a, add(kOverB, even_b, times(1 / (kAA * kBB), x[0])));
  to[1] = add(kOverA * kA, odd_a, times(kOverB * kB, odd_b));
  to[2] = add(kOverA * kAA, even_a, times(kOverB * kBB, even_b));
  to[3] = add(kOverA * kAA * kA, odd_a, add(kOverB * kBB * kB, odd_b, x[5]));
}

template <int kRow>
void transform_weight_row(const std::array<const float*, 9> taps, int64_t step, int64_t channels,
                          float* to, int64_t pitch) {
  for (int64_t at = 0; channels > 0; --channels, at += step, to += kPanel) {
    for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
      V columns[3][6];
      TARE_EACH(j, 3) {
        weight_line(hn::LoadU(d, taps[j] + at + lane), hn::LoadU(d, taps[3 + j] + at + lane),
                    hn::LoadU(d, taps[6 + j] + at + lane), columns[j]);
      }
      V points[6];
      weight_line(columns[0][kRow], columns[1][kRow], columns[2][kRow], points);
      TARE_EACH(j, 6) hn::StoreU(points[j], d, to + j * pitch + lane);
    }
  }
}

}  // namespace

void transform_inputs(const std::array<const float*, kTilePoints>& pixels, int64_t channels,
                      float* to, int64_t pitch) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    V rows[6][6];
    TARE_EACH(i, 6) {
      V line[6];
      TARE_EACH(j, 6) line[j] = hn::LoadU(d, pixels[6 * i + j] + c);
      input_line(line, rows[i]);
    }
    float* column = to + c;
    for (int j = 0; j < 6; ++j, column += pitch) {
      V line[6];
      V points[6];
      TARE_EACH(i, 6) line[i] = rows[i][j];
      input_line(line, points);
      TARE_EACH(i, 6) hn::StoreU(points[i], d, column + 6 * i * pitch);
    }
  }
}

void transform_weights(const std::array<const float*, 9>& taps, int64_t step, int64_t channels,
                       int row, float* to, int64_t pitch) {
  static constexpr std::array kRows = {transform_weight_row<0>, transform_weight_row<1>,
                                       transform_weight_row<2>, transform_weight_row<3>,
                                       transform_weight_row<4>, transform_weight_row<5>};
  kRows[row](taps, step, channels, to, pitch);
}

void transform_sums(const float* sums, int64_t pitch, int64_t tiles, float* to) {
  const int64_t row_pitch = tiles * kTileSide * kPanel;
  for (int64_t at = 0; at < tiles * kPanel; at += kLanes) {
    V rows[6][4];
    const float* from = sums + at;
    for (int i = 0; i < 6; ++i, from += 6 * pitch) {
      V line[6];
      TARE_EACH(j, 6) line[j] = hn::LoadU(d, from + j * pitch);
      output_line(line, rows[i]);
    }
    float* corner = to + at / kPanel * kTileSide * kPanel + at % kPanel;
    TARE_EACH(j, 4) {
      V line[6];
      V pixels[4];
      TARE_EACH(i, 6) line[i] = rows[i][j];
      output_line(line, pixels);
      TARE_EACH(i, 4) hn::StoreU(pixels[i], d, corner + i * row_pitch + j * kPanel);
    }
  }
}

uint32_t doubtful_pixels(const float* corner, int64_t row_pitch, int64_t columns) {
  constexpr float kLeastShare = 0x1p-10F;
  constexpr float kNearOverflow = 1e30F;
  constexpr uint32_t kAll = 0xFFFF;
  uint32_t doubtful = kAll;
  bool is_blank = true;
  for (int64_t lane = 0; lane < columns; lane += kLanes) {
    const auto counts = hn::FirstN(d, std::min(kLanes, columns - lane));
    V sizes[4][4];
    TARE_EACH(y, 4)
    TARE_EACH(x, 4) sizes[y][x] = hn::Abs(hn::LoadU(d, corner + y * row_pitch + x * kPanel + lane));
    const V corners = (sizes[0][0] + sizes[0][3]) + (sizes[3][0] + sizes[3][3]);
    if (!hn::AllFalse(d, hn::AndNot(corners < hn::Set(d, kNearOverflow), counts))) return kAll;
    const V bound = times(kLeastShare, corners);

    V least[4];
    TARE_EACH(y, 4)
    least[y] = hn::Min(hn::Min(sizes[y][0], sizes[y][1]), hn::Min(sizes[y][2], sizes[y][3]));
    const V smallest = hn::Min(hn::Min(least[0], least[1]), hn::Min(least[2], least[3]));
    if (!hn::AllFalse(d, hn::And(bound < smallest, counts))) return 0;

    is_blank = is_blank && hn::AllFalse(d, hn::And(hn::Zero(d) < corners, counts));
    for (int pixel = 0; pixel < 16; ++pixel) {
      const V size =
          hn::Abs(hn::LoadU(d, corner + pixel / 4 * row_pitch + pixel % 4 * kPanel + lane));
      if (!hn::AllFalse(d, hn::And(bound < size, counts))) doubtful &= ~(1U << pixel);
    }
  }
  return is_blank ? 0 : doubtful;
}

}  // namespace tare::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tare::cpu {

HWY_EXPORT(transform_inputs);
void transform_inputs(const std::array<const float*, kTilePoints>& pixels, int64_t channels,
                      float* to, int64_t pitch) {
  HWY_DYNAMIC_DISPATCH(transform_inputs)(pixels, channels, to, pitch);
}

HWY_EXPORT(transform_weights);
void transform_weights(const std::array<const float*, 9>& taps, int64_t step, int64_t channels,
                       int row, float* to, int64_t pitch) {
  HWY_DYNAMIC_DISPATCH(transform_weights)(taps, step, channels, row, to, pitch);
}

HWY_EXPORT(transform_sums);
void transform_sums(const float* sums, int64_t pitch, int64_t tiles, float* to) {
  HWY_DYNAMIC_DISPATCH(transform_sums)(sums, pitch, tiles, to);
}

HWY_EXPORT(doubtful_pixels);
uint32_t doubtful_pixels(const float* corner, int64_t row_pitch, int64_t columns) {
  return HWY_DYNAMIC_DISPATCH(doubtful_pixels)(corner, row_pitch, columns);
}

}  // namespace tare::cpu
#endif
