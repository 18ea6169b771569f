// (x - mean) / sqrt(variance + epsilon) over each line. Aliasing: y may be x.
#include "lines.cuh"

KERNEL kernel(PARAMS p) {
  const Share share(p);
  Run mean, scale;
  share.moments(mean, scale);
#pragma unroll
  for (int i = 0; i < kRun; ++i) scale[i] = 1 / sqrtf(scale[i] + kEpsilon);
  share.map([&](int i, float x) { return (x - mean[i]) * scale[i]; });
}
