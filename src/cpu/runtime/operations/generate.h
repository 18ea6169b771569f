// The frame of operations that work out each element of the output from its position.
#pragma once

#include <algorithm>

#include "cpu/runtime/epilogue.h"

namespace tare::cpu {

constexpr int64_t kMostGenerated = 256;

// Some positions along the axis on which the output is densest.
struct Stretch {
  int axis;
  int64_t begin;
  int64_t count;  // at most kMostGenerated
};

// For each stretch, prepare(stretch) gives a function (position, T* to) that computes the stretch's
// elements from that position on. It is then called for many rows.
template <class T, class Prepare>
void generate(const Invocation& call, double cycles_per_element, const Prepare& prepare) {
  constexpr int64_t kElements = 8 * 1024 / sizeof(T);
  const Tensor& y = call.output();
  const Axes order = y.by_stride(y.axes());
  const int axis = y.rank == 0 ? 0 : order[y.rank - 1];
  const Axes inner = y.rank == 0 ? Axes() : Axes{axis};
  const Axes outer = order.without(inner);
  const Epilogue epilogue(call, outer, inner,
                          std::is_same_v<T, float>    ? DataType::kFloat32
                          : std::is_same_v<T, double> ? DataType::kFloat64
                                                      : DataType::kInt64);

  const int64_t rows = y.count(outer);
  const int64_t columns = y.count(inner);
  const int64_t width = std::min(columns, kMostGenerated);
  const int64_t height = kElements / width;
  const int64_t task_rows = 8 * height;
  const int64_t across = ceil_div(columns, width);
  const Work work{.tasks = ceil_div(rows, task_rows) * across,
                  .cycles = static_cast<double>(y.count()) * cycles_per_element};
  call.run(work, [&](int64_t task, float*) {
    const int64_t column = task % across * width;
    const int64_t count = std::min(width, columns - column);
    auto fill = prepare(Stretch{axis, column, count});
    alignas(64) T values[kElements];
    PerAxis position = {};
    position[axis] = column;
    y.locate(outer, task / across * task_rows, position);
    const int64_t end = std::min(rows, (task / across + 1) * task_rows);
    for (int64_t row = task / across * task_rows; row < end; row += height) {
      const Block block{row, std::min(height, end - row), column, count};
      for (int64_t i = 0; i < block.rows; ++i) {
        fill(position, values + i * count);
        for (int k = outer.size() - 1; k >= 0 && ++position[outer[k]] == y.shape[outer[k]]; --k) {
          position[outer[k]] = 0;
        }
      }
      epilogue.store(block, values, count);
    }
  });
}

// `count` elements of a tensor, `stride` apart.
template <class T>
void read_row(const Tensor& tensor, int64_t offset, int64_t stride, int64_t count, T* to) {
  load_block(tensor.data + offset * size_of(tensor.type), tensor.type, {0, stride}, 1, count, to,
             0);
}

}  // namespace tare::cpu
