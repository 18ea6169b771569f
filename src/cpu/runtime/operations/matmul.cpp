// "matmul": a and b as ops::MatMul has them.
// "matmul.k16": b is one matrix in that layout, of the attribute "weight_type".
#include "cpu/runtime/batches.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {

void matmul(const Invocation& call) {
  call.expect_views(2);
  const Tensor& b = call.input(1);
  multiply_batches(call, batch_axes(call), [&](const PerAxis& position) {
    return Right({b, {b.rank - 2}, {b.rank - 1}, b.offset(position)});
  });
}

void matmul_k16(const Invocation& call) {
  call.expect_views(2);
  const int last = last_axis(call);
  const Right right(call, call.input(0).shape[last], call.output().shape[last]);
  multiply_batches(call, {}, [&](const PerAxis&) -> const Right& { return right; });
}

}  // namespace tare::cpu
