// Running sums or products along kLineAxis. A thread takes one line, so they are made in order.
#include "sweep.cuh"

using Wide = Params::Tensor_x::Wide;
constexpr int kAhead = 8;  // loads in flight

KERNEL kernel(PARAMS p) {
  await_predecessor();
  if (thread_number() >= p.count) return;
  const Position line = position_of(p, thread_number());
  const int length = p.x.size(kLineAxis);
  Wide total = kProduct ? 1 : 0;
  for (int base = 0; base < length; base += kAhead) {
    Wide values[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      values[i] = element(p.x, line.with(kLineAxis, least(base + i, length - 1)).at);
    }
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      total = kProduct ? total * values[i] : total + values[i];
      if (base + i < length) finish(p, line.with(kLineAxis, base + i).at, total);
    }
  }
}
