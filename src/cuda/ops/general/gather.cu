// Picks positions of x along kPickAxis: whole slices, or with kElements single elements.
#include "each_output.cuh"

constexpr int kDataRank = Params::Tensor_x::kRank;
constexpr int kExtraAxes = kRank - kDataRank;  // -1 if the index is a scalar
constexpr int kDataAxis = kRun == 1 ? 0 : (kAxis < kPickAxis ? kAxis : kAxis - kExtraAxes);

INLINE void compute(const Params& p, const Position& out, Wide (&results)[kRun]) {
  fill(results, Wide{0});
  const int size = p.x.size(kPickAxis);
  const i64 index = element(p.indices, out.at + (kElements ? 0 : kPickAxis));
  CHECK_INDEX(p, index, size);
  if (size == 0) return;
  int from[kDataRank];
#pragma unroll
  for (int axis = 0; axis < kDataRank; ++axis) {
    from[axis] = out.at[axis > kPickAxis ? axis + kExtraAxes : axis];
  }
  from[kPickAxis] = clamped(index < 0 ? index + size : index, size);
  load_row<kDataAxis>(p.x, from, results);
}
