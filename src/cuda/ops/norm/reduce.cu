// Reduces each line to one result. The position of an extreme is along kLineAxis.
#include "lines.cuh"

template <class Result>
INLINE void finish_lines(const Params& p, const Share& share, const Result (&results)[kRun]) {
  if (!share.leads()) return;
  if (kAlong) return finish(p, share.start().at, results[0]);
  finish_row<kAxis>(p, share.start().at, results);
}

INLINE void finish_positions(const Params& p, const Share& share, const Run& best) {
  const int none = kLastOfTies ? -1 : p.x.size(kLineAxis);
  int positions[kRun];
  share.gather(
      positions, none,
      [&](const Position& where, int i, Wide x) {
        return x == best[i] ? where.at[kLineAxis] + (kAlong ? i : 0) : none;
      },
      [](int a, int b) { return (a < b) == kLastOfTies ? b : a; });
  i64 results[kRun];
#pragma unroll
  for (int i = 0; i < kRun; ++i) results[i] = positions[i] == none ? 0 : positions[i];
  finish_lines(p, share, results);
}

KERNEL kernel(PARAMS p) {
  const Share share(p);
  Run totals;
  if (kKind == kSum || kKind == kMean) {
    share.sum(totals, [](int, Wide x) { return x; });
  } else if (kKind == kProduct) {
    share.gather(
        totals, Wide{1}, [](const Position&, int, Wide x) { return x; },
        [](Wide a, Wide b) { return a * b; });
  } else {
    share.extreme<kKind == kMax || kKind == kArgMax>(totals);
  }
  if (kKind == kArgMax || kKind == kArgMin) return finish_positions(p, share, totals);
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    if (kKind == kMean) totals[i] = fn_div(totals[i], static_cast<Wide>(elements_in_line(p)));
  }
  finish_lines(p, share, totals);
}
