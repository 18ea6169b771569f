// Running sums or products along kLineAxis. A thread takes one line, or with kShared a block does,
// and each of its threads a stretch of that.
#include "block.cuh"
#include "sweep.cuh"

using Wide = Params::Tensor_x::Wide;
constexpr int kAhead = 8;  // loads in flight

struct Combine {
  INLINE Wide operator()(Wide a, Wide b) const { return kProduct ? a * b : a + b; }
};

template <bool kStores>
INLINE Wide run_along(const Params& p, const Position& line, int begin, int end, Wide total) {
  for (int base = begin; base < end; base += kAhead) {
    Wide values[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      values[i] = element(p.x, line.with(kLineAxis, least(base + i, end - 1)).at);
    }
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      if (base + i >= end) continue;
      total = Combine()(total, values[i]);
      if (kStores) finish(p, line.with(kLineAxis, base + i).at, total);
    }
  }
  return total;
}

KERNEL kernel(PARAMS p) {
  await_predecessor();
  const Unsigned number = kShared ? blockIdx.x : thread_number();
  if (number >= p.count) return;
  const Position line = position_of(p, number);
  const int stretch = ceil_div(p.x.size(kLineAxis), kShared ? kThreads : 1);
  const int begin = kShared ? threadIdx.x * stretch : 0;
  const int end = least(begin + stretch, p.x.size(kLineAxis));
  Wide before = kProduct ? 1 : 0;
  if (kShared)
    before = before_in_block(run_along<false>(p, line, begin, end, before), before, Combine());
  run_along<true>(p, line, begin, end, before);
}
