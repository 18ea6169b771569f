// x with single elements along kLineAxis replaced by, or combined with, `updates`.
//
// A warp owns 32 neighbouring results of one line and searches all of that line's indices for them.
// So there are no atomics, and updates to one element apply in their order.
#include "sweep.cuh"

using Wide = Params::Tensor_x::Wide;
enum { kNone, kAdd, kMul, kMax, kMin };

INLINE Wide combine(Wide old, Wide update) {
  if (kReduction == kAdd) return old + update;
  if (kReduction == kMul) return old * update;
  if (kReduction == kMax) return fn_max(old, update);
  return kReduction == kMin ? fn_min(old, update) : update;
}

KERNEL kernel(PARAMS p) {
  await_predecessor();
  if (warp_number() >= p.count) return;
  const int lane = threadIdx.x % 32;
  const Position first = position_of(p, warp_number());
  const int start = first.at[kLineAxis];
  const int length = p.x.size(kLineAxis);
  const Position own = first.with(kLineAxis, least(start + lane, length - 1));

  int updates = p.indices.size(kLineAxis);
#pragma unroll
  for (int axis = 0; axis < kRank; ++axis) {
    if (axis != kLineAxis && first.at[axis] >= p.indices.size(axis)) updates = 0;
  }
  Wide result = element(p.x, own.at);
  for (int base = 0; base < updates; base += 32) {
    const Position from = first.with(kLineAxis, least(base + lane, updates - 1));
    const i64 index = element(p.indices, from.at);
    const i64 target =
        FAILS_AT(p, index, length) ? -1 : (index < 0 ? index + length : index) - start;
    u32 hits = __ballot_sync(~0U, base + lane < updates && target >= 0 && target < 32);
    for (; hits != 0; hits &= hits - 1) {
      const int hit = __ffs(hits) - 1;
      if (__shfl_sync(~0U, target, hit) != lane) continue;
      result = combine(result, element(p.updates, first.with(kLineAxis, base + hit).at));
    }
  }
  if (start + lane < length) finish(p, own.at, result);
}
