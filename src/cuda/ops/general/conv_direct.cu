// Any convolution, with weights as the model has them: a thread sums one result by itself.
#include "each_output.cuh"
#include "sliding.cuh"

// The position of x that a tap reads on one axis; -1 if there is none.
INLINE int source_of(const Params& p, int i, int position, int tap) {
  if (!kTransposed) return slid(p, i, position, tap);
  const int spread = position + p.pad(i) - tap * kDilation(i);
  return spread % kStride(i) == 0 ? spread / kStride(i) : -1;
}

INLINE void compute(const Params& p, const Position& out, Wide (&results)[kRun]) {
  const int inputs = p.x.size(1) / kGroups;
  const int outputs = p.y.size(1) / kGroups;
  const int first_input = out.at[1] / outputs * inputs;
  using Sum = Params::Tensor_x::Wide;
  Sum sum = 0;
#pragma unroll 9
  for (int number = 0; number < kWindow; ++number) {
    Position from = out.with(1, first_input);
    Position weight = {
        {kTransposed ? first_input : out.at[1], kTransposed ? out.at[1] % outputs : 0}};
    split_tap(number, weight.at + 2);
    bool inside = true;
#pragma unroll
    for (int i = 0; i < kSpatialAxes; ++i) {
      from.at[2 + i] = source_of(p, i, out.at[2 + i], weight.at[2 + i]);
      inside &= within(from.at[2 + i], p.x.size(2 + i));
    }
    if (!inside) continue;
    const auto* x = address(p.x, from.at);
    const auto* w = address(p.w, weight.at);
#pragma unroll 4
    for (int c = 0; c < inputs; ++c) {
      const Sum factor = widen(w[c * p.w.stride(kTransposed ? 0 : 1)]);
      sum += widen(x[c * p.x.stride(1)]) * factor;
    }
  }
  results[0] = sum;
}
