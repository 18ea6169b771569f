// What the CPU's scaler and the GPU's share. NVRTC compiles it too, as C++14 with no headers.
#pragma once

#include "io/pictures/bilinear.h"

namespace tare {
namespace vision {

enum class Sampling : int { kNearest, kBilinear, kOpenCv };

// Where `from` pixels become `to`, with their outer edges aligned. Both are at most 2^14.
TARE_SAMPLING Taps taps_of(int position, int from, int to, Sampling how) {
  if (how == Sampling::kOpenCv) return opencv_taps(position, from, opencv_step(from, to));
  const int centre = (2 * position + 1) * from;  // in units of 1 / (2 * to)
  if (how == Sampling::kNearest) return {centre / (2 * to), centre / (2 * to), 0};
  const int past_first_centre = centre > to ? centre - to : 0;
  const int first = past_first_centre / (2 * to);
  return {first, first + 1 < from ? first + 1 : first,
          static_cast<float>(past_first_centre % (2 * to)) / static_cast<float>(2 * to)};
}

// The argument of the kernel in scale.cu. Addresses are on the device.
struct ScaleJob {
  struct Component {
    long long address;  // where the frame's first sample would be
    int stride, step, shift_x, shift_y;
  };
  struct Area {
    int left, top, width, height;
  };

  Component components[3];
  float matrix[3][4];  // from the components to each channel
  float offsets[3];
  float scale;
  float padding;
  long long mean;  // bytes, laid out as the input is; or 0
  long long input;
  double opencv_steps[2];  // across and down
  Area from, to;
  int width, channels, pixel_step, channel_step;
  Sampling sampling;
  int first_row, end_row;  // of the input, for this launch
};

}  // namespace vision
}  // namespace tare
