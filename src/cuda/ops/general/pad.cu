// x with p.before(axis) positions added ahead of it, and whatever remains of y after it.
#include "each_output.cuh"

enum { kConstant, kEdge, kReflect, kWrap };

// Where a position comes from; -1 for the constant.
INLINE int source_of(int at, int size) {
  if (at >= 0 && at < size) return at;
  if (kMode == kConstant || size == 0) return -1;
  if (kMode == kEdge || size == 1) return clamped(at, size);
  const int period = kMode == kWrap ? size : 2 * size - 2;
  at = (at % period + period) % period;
  return at < size ? at : period - at;
}

INLINE void compute(const Params& p, const Position& out, Wide (&results)[kRun]) {
  Position from = out;
  bool inside = true;
#pragma unroll
  for (int axis = 0; axis < kRank; ++axis) {
    if (kPadded(axis)) from.at[axis] = source_of(out.at[axis] - p.before(axis), p.x.size(axis));
    inside &= from.at[axis] >= 0;
  }
  fill(results, static_cast<Wide>(kValue));
  if (inside) load_row<kAxis>(p.x, from.at, results);
}
