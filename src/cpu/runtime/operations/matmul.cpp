// "matmul": a and b as ops::MatMul has them.
// "matmul.k16": b is one matrix in that layout, of the attribute "weight_type".
#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/product.h"

namespace tare::cpu {
namespace {

// Multiplies each matrix of `batch` by right_of(its position). The other axes but the last are
// rows.
template <class RightOf>
void multiply_batches(const Invocation& call, const Axes& batch, const RightOf& right_of) {
  const Tensor& a = call.input(0);
  const Tensor& y = call.output();
  const int last = y.rank - 1;
  const Axes row_axes = Axes::range(0, last).without(batch);
  const Epilogue epilogue(call, Axes::range(0, last), {last});
  for (const int axis : row_axes) call.expect(a.shape[axis] == y.shape[axis], "equal rows");

  const int64_t rows = y.count(row_axes);
  const Tiling tiling(rows, y.shape[last], y.count(batch), call.threads());
  const Work work{.tasks = y.count(batch) * tiling.blocks(),
                  .cycles = product_cycles(y.count(), a.shape[last]),
                  .scratch = product_scratch(!a.is_dense_along(last) && a.count() > 0)};
  call.run(work, [&](int64_t task, float* scratch) {
    const int64_t matrix = task / tiling.blocks();
    PerAxis position = {};
    y.locate(batch, matrix, position);
    const Block block = tiling.block(task % tiling.blocks());
    Block at = block;
    at.row += matrix * rows;
    const MatrixLeft left({a, row_axes, {last}, a.offset(position)}, a.shape[last]);
    multiply_block(left, right_of(position), block, epilogue, at, scratch);
  });
}

int last_axis(const Invocation& call) {
  call.expect_views(2);
  const int rank = call.output().rank;
  call.expect(rank >= 2 && call.input(0).rank == rank, "matrices");
  return rank - 1;
}

}  // namespace

void matmul(const Invocation& call) {
  const int last = last_axis(call);
  const Tensor& a = call.input(0);
  const Tensor& b = call.input(1);
  const Tensor& y = call.output();
  call.expect(
      b.rank == y.rank && b.shape[last - 1] == a.shape[last] && b.shape[last] == y.shape[last],
      "matrices that can be multiplied");
  const Axes batch = Axes::range(0, last - 1);
  for (const int axis : batch) {
    for (const int64_t extent : {a.shape[axis], b.shape[axis]}) {
      call.expect(extent == 1 || extent == y.shape[axis], "batches that broadcast");
    }
  }
  multiply_batches(call, b.count(batch) == 1 ? Axes() : batch, [&](const PerAxis& position) {
    return Right({b, {last - 1}, {last}, b.offset(position)});
  });
}

void matmul_k16(const Invocation& call) {
  const int last = last_axis(call);
  const Right right(call, call.input(0).shape[last], call.output().shape[last]);
  multiply_batches(call, {}, [&](const PerAxis&) -> const Right& { return right; });
}

}  // namespace tare::cpu
