// (x - mean) / sqrt(variance + epsilon) over each line. Aliasing: y may be x.
// The variance is summed about the mean, which loses nothing when the mean is large.
#include "lines.cuh"

KERNEL kernel(PARAMS p) {
  const Share share(p);
  const float count = elements_in_line(p);
  Run mean = {};
  if (kCentred) share.sum(mean, [](int, float x) { return x; });
#pragma unroll
  for (int i = 0; i < kRun; ++i) mean[i] /= count;
  Run scale;
  share.sum(scale, [&](int i, float x) { return (x - mean[i]) * (x - mean[i]); });
#pragma unroll
  for (int i = 0; i < kRun; ++i) scale[i] = 1 / sqrtf(scale[i] / count + kEpsilon);
  share.map([&](int i, float x) { return (x - mean[i]) * scale[i]; });
}
