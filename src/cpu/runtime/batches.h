// What matrix products of floats and of bytes share.
#pragma once

#include "cpu/runtime/product.h"

namespace tare::cpu {

// Checks that input 0 and the output are matrices.
inline int last_axis(const Invocation& call) {
  const int rank = call.output().rank;
  call.expect(rank >= 2 && call.input(0).rank == rank, "matrices");
  return rank - 1;
}

// Checks input 1 for a right side as ops::MatMul has it, and gives the axes along which it varies.
inline Axes batch_axes(const Invocation& call) {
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
  return b.count(batch) == 1 ? Axes() : batch;
}

// One block of one matrix of the batch.
struct BatchBlock {
  Matrix left;
  PerAxis position;
  Block block;
  Block at;  // in the epilogue's matrix
};

// Calls body(part, epilogue, scratch) for blocks that cover each matrix of `batch`. The other axes
// but the last are rows.
template <class Body>
void for_each_batch_block(const Invocation& call, const Axes& batch, DataType sums, int64_t scratch,
                          const Body& body) {
  const Tensor& a = call.input(0);
  const Tensor& y = call.output();
  const int last = y.rank - 1;
  const Axes row_axes = Axes::range(0, last).without(batch);
  const Epilogue epilogue(call, Axes::range(0, last), {last}, sums);
  for (const int axis : row_axes) call.expect(a.shape[axis] == y.shape[axis], "equal rows");

  const int64_t rows = y.count(row_axes);
  const Tiling tiling(rows, y.shape[last], y.count(batch), call.threads());
  const Work work{.tasks = y.count(batch) * tiling.blocks(),
                  .cycles = product_cycles(y.count(), a.shape[last]),
                  .scratch = scratch};
  call.run(work, [&](int64_t task, float* memory) {
    const int64_t matrix = task / tiling.blocks();
    PerAxis position = {};
    y.locate(batch, matrix, position);
    const Block block = tiling.block(task % tiling.blocks());
    Block at = block;
    at.row += matrix * rows;
    body(BatchBlock{{a, row_axes, {last}, a.offset(position)}, position, block, at}, epilogue,
         memory);
  });
}

// The same for floats, with right_of(position) as the right side.
template <class RightOf>
void multiply_batches(const Invocation& call, const Axes& batch, const RightOf& right_of) {
  const Tensor& a = call.input(0);
  const int last = a.rank - 1;
  const int64_t scratch = product_scratch(!a.is_dense_along(last) && a.count() > 0);
  for_each_batch_block(call, batch, DataType::kFloat32, scratch,
                       [&](const BatchBlock& part, const Epilogue& epilogue, float* memory) {
                         multiply_block(MatrixLeft(part.left, a.shape[last]),
                                        right_of(part.position), part.block, epilogue, part.at,
                                        memory);
                       });
}

}  // namespace tare::cpu
