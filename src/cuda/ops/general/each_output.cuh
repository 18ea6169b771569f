// The kernel for operators whose results are independent: a thread computes one run of them.
// The including file defines compute(). kRun is 1 unless the operator leaves kAxis alone.
#include "sweep.cuh"

using Wide = Params::Tensor_x::Wide;

INLINE void compute(const Params& p, const Position& out, Wide (&results)[kRun]);

KERNEL kernel(PARAMS p) {
  const Position out = position_of(p, thread_number());
  await_predecessor();
  if (thread_number() >= p.count) return;
  Wide results[kRun];
  compute(p, out, results);
  finish_row<kAxis>(p, out.at, results);
}
