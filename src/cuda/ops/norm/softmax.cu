// Softmax, or with kLog its logarithm, along each line. Aliasing: y may be x.
#include "lines.cuh"

KERNEL kernel(PARAMS p) {
  const Share share(p);
  Run top;
  share.extreme<true>(top);
  Run sums;
  share.sum(sums, [&](int i, float x) { return fn_exp(x - top[i]); });
#pragma unroll
  for (int i = 0; i < kRun; ++i) sums[i] = kLog ? logf(sums[i]) : 1 / sums[i];
  share.map(
      [&](int i, float x) { return kLog ? x - top[i] - sums[i] : fn_exp(x - top[i]) * sums[i]; });
}
