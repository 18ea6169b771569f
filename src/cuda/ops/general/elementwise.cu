// y = formula(operands). A thread takes one run.
//
// To transpose, runs lie along the innermost axis of one tensor and neighbouring threads along that
// of the other. A run fills a 32-byte sector, so neither side wastes any, with no shared memory.
// Aliasing: y may be any operand.
#include "sweep.cuh"

KERNEL kernel(PARAMS p) {
  const Position out = position_of(p, thread_number());
  await_predecessor();
  if (thread_number() >= p.count) return;
  const float none[kRun] = {};
  finish_clipped<kAxis>(p, out.at, none);
}
