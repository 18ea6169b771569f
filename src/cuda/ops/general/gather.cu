// Picks positions of x along kPickAxis: whole slices, or with kElements single elements.
#include "each_output.cuh"

constexpr int kDataRank = Params::Tensor_x::kRank;
constexpr int kExtraAxes = kRank - kDataRank;  // -1 if the index is a scalar
constexpr int kDataAxis = kRun == 1 ? 0 : (kAxis < kPickAxis ? kAxis : kAxis - kExtraAxes);
constexpr bool kIsReal = Wide{1} / 2 != 0;

INLINE void compute(const Params& p, const Position& out, Wide (&results)[kRun]) {
  fill(results, Wide{0});
  const int size = p.x.size(kPickAxis);
  const i64 index = element(p.indices, out.at + (kElements ? 0 : kPickAxis));
  // A caller that does not wait for the run gets NaNs, and never another row.
  if (FAILS_AT(p, index, size))
    return fill(results, static_cast<Wide>(kIsReal ? infinity() - infinity() : 0));
  if (size == 0) return;
  int from[kDataRank];
#pragma unroll
  for (int axis = 0; axis < kDataRank; ++axis) {
    from[axis] = out.at[axis > kPickAxis ? axis + kExtraAxes : axis];
  }
  from[kPickAxis] = clamped(index < 0 ? index + size : index, size);
  load_row<kDataAxis>(p.x, from, results);
}
