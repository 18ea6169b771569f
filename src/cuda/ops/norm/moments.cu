// The mean and the variance of each line.
#include "lines.cuh"

KERNEL kernel(PARAMS p) {
  const Share share(p);
  Run mean, variance;
  share.moments(mean, variance);
  if (!share.leads()) return;
#pragma unroll
  for (int i = 0; i < (kAlong ? 1 : kRun); ++i) {
    finish_moments(p, share.start().with(kAxis, share.start().at[kAxis] + i), mean[i], variance[i]);
  }
}
