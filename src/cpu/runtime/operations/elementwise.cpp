// "elementwise": only the epilogue. Copies and transpositions are this too.
#include <algorithm>

#include "cpu/runtime/epilogue.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {
namespace {

constexpr int64_t kTaskElements = 16 * 1024;

bool is_even(const Invocation& call, const Axes& axes) {
  for (int i = 0; i < call.operands(); ++i) {
    Tensor operand = call.operand(i);
    operand.shape = call.output().shape;
    if (!Fold(operand, axes).is_even()) return false;
  }
  return Fold(call.output(), axes).is_even();
}

// As many of the output's innermost axes as every tensor can take in one stride.
Axes column_axes(const Invocation& call, const Axes& order) {
  for (int first = 0;; ++first) {
    Axes inner;
    for (int i = first; i < order.size(); ++i) inner.push_back(order[i]);
    if (is_even(call, inner)) return inner;
  }
}

// An operand that is not read along the columns is read along the rows, if they go its way.
Axes row_axes(const Invocation& call, const Axes& order, const Axes& columns) {
  const Axes rows = order.without(columns);
  for (int i = 0; i < call.operands(); ++i) {
    if (Fold(call.operand(i), columns).stride() > 1) return call.operand(i).by_stride(rows);
  }
  return rows;
}

// The tensor in whose order the work goes: the output, unless that has only a few bytes in a row.
const Tensor& leader(const Invocation& call) {
  const Tensor& y = call.output();
  if (!is_byte(y.type) || y.rank == 0 || call.operands() == 0) return y;
  const int inner = y.by_stride(y.axes())[y.rank - 1];
  return y.shape[inner] < kFewChannels && call.operand(0).shape == y.shape ? call.operand(0) : y;
}

}  // namespace

void elementwise(const Invocation& call) {
  call.expect_views(0);
  const Tensor& y = call.output();
  const Axes order = leader(call).by_stride(y.axes());
  const Axes inner = column_axes(call, order);
  const Axes outer = row_axes(call, order, inner);
  const Epilogue epilogue(call, outer, inner);

  const int64_t rows = y.count(outer);
  const int64_t columns = y.count(inner);
  const int64_t width = std::min(columns, epilogue.transposes() ? 256 : kTaskElements);
  const int64_t height = kTaskElements / width;
  const int64_t across = ceil_div(columns, width);
  const Work work{.tasks = ceil_div(rows, height) * across,
                  .cycles = static_cast<double>(y.count()) * epilogue.cycles_per_element()};
  call.run(work, [&](int64_t task, float*) {
    const int64_t row = task / across * height;
    const int64_t column = task % across * width;
    epilogue.store({row, std::min(height, rows - row), column, std::min(width, columns - column)},
                   nullptr, 0);
  });
}

}  // namespace tare::cpu
