// OpenCV's bilinear resize of 8-bit samples, to the bit, since that is what most networks have been
// tried with. NVRTC compiles it too, as C++14 with no headers.
#pragma once

#ifdef __CUDACC__
#define TARE_SAMPLING __device__ __forceinline__
#else
#include <cmath>
#define TARE_SAMPLING inline
#endif

namespace tare {

// The two pixels that a new one lies between.
struct Taps {
  int first;
  int second;
  float share;  // of the second
};

constexpr int kOpenCvWhole = 2048;  // what its weights add up to

// Where `from` pixels become `to`, with their outer edges aligned. Small GPUs divide doubles
// slowly, so that is done once.
TARE_SAMPLING double opencv_step(int from, int to) { return 1 / (static_cast<double>(to) / from); }

TARE_SAMPLING Taps opencv_taps(int position, int from, double step) {
  const auto at = static_cast<float>((position + 0.5) * step - 0.5);
  const auto first = static_cast<int>(floorf(at));
  return {first < 0 ? 0 : first, first + 1 < from ? first + 1 : from - 1, at - floorf(at)};
}

TARE_SAMPLING int opencv_weight(float share) {
  return static_cast<int>(rintf(share * kOpenCvWhole));
}

// From the two samples above and the two below, and the weights of those on the right and below.
TARE_SAMPLING int opencv_blend(int a, int b, int c, int d, int right, int below) {
  const int upper = (a * (kOpenCvWhole - right) + b * right) >> 4;
  const int lower = (c * (kOpenCvWhole - right) + d * right) >> 4;
  return ((upper * (kOpenCvWhole - below) >> 16) + (lower * below >> 16) + 2) >> 2;
}

}  // namespace tare
