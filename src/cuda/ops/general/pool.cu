// The maximum, average or sum of a window.
#include "each_output.cuh"
#include "sliding.cuh"

enum { kMax, kAverage, kSum };

INLINE void compute(const Params& p, const Position& out, Wide (&results)[kRun]) {
  fill(results, kKind == kMax ? lowest(Wide{}) : Wide{0});
  int count = 0;
#pragma unroll 9
  for (int number = 0; number < kWindow; ++number) {
    int taps[kSpatialAxes];
    split_tap(number, taps);
    Position from = out;
    bool inside = true;
    bool counted = true;
#pragma unroll
    for (int i = 0; i < kSpatialAxes; ++i) {
      const int at = from.at[2 + i] = slid(p, i, out.at[2 + i], taps[i]);
      inside &= within(at, p.x.size(2 + i));
      counted &= at >= -p.counted_begin(i) && at < p.x.size(2 + i) + p.counted_end(i);
    }
    count += counted;
    if (!inside) continue;
    Wide values[kRun];
    load_row<kAxis>(p.x, from.at, values);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      results[i] = kKind == kMax ? larger(results[i], values[i]) : results[i] + values[i];
    }
  }
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    if (kKind == kAverage && count > 1) results[i] /= count;
  }
}
