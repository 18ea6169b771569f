// The frame of operations along some axes of input 0. A line is the elements that differ only on
// those axes; a task passes over a few lines, piece by piece, as often as it needs.
#pragma once

#include <algorithm>

#include "cpu/runtime/epilogue.h"

namespace tare::cpu {

constexpr int64_t kMostLines = 128;  // in one task

// What sums and products are kept in. Integers wrap.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <class T>
class Lines {
 public:
  static constexpr int64_t kElements = 16 * 1024 / sizeof(T);

  Lines(const Matrix& matrix, const Block& all, int64_t width)
      : matrix_(matrix), all_(all), width_(width) {}

  int64_t first() const { return all_.row; }
  int64_t count() const { return all_.rows; }
  int64_t length() const { return all_.columns; }
  // Whether the lines are loaded only once, so that each pass finds what the last one left.
  bool are_held() const { return length() <= width_; }
  void forget() { loaded_ = false; }  // the next pass finds the input again

  // Calls body(line, piece, position of the piece) for the pieces of each line in order. With an
  // epilogue, that then takes what the body has made of them.
  template <class Body>
  void pass(const Body& body, const Epilogue* epilogue = nullptr) {
    for (int64_t column = 0; column < length(); column += width_) {
      const Block block{first(), count(), column, std::min(width_, length() - column)};
      if (!loaded_) matrix_.load(block, values_, block.columns);
      loaded_ = are_held();
      for (int64_t line = 0; line < count(); ++line) {
        body(line, std::span<T>(values_ + line * block.columns, block.columns), column);
      }
      if (epilogue != nullptr) epilogue->store(block, values_, block.columns);
    }
  }

 private:
  const Matrix& matrix_;
  Block all_;
  int64_t width_;
  bool loaded_ = false;
  alignas(64) T values_[kElements];
};

// The axes that count the lines and those along them, each in the input's order in memory.
struct LineAxes {
  LineAxes(const Invocation& call, const Axes& axes)
      : across(call.input(0).by_stride(call.input(0).axes().without(axes))),
        along(call.input(0).by_stride(axes)) {
    const Tensor& x = call.input(0);
    call.expect(x.rank == call.output().rank, "an output of its input's rank");
    for (const int axis : across) {
      call.expect(x.shape[axis] == call.output().shape[axis], "a line out for each line in");
    }
  }

  Axes across;
  Axes along;
};

// Calls body(lines, scratch).
template <class T, class Body>
void for_each_lines(const Invocation& call, const LineAxes& axes, const Body& body,
                    int64_t most_lines = kMostLines, int64_t scratch = 0) {
  const Tensor& x = call.input(0);
  const Matrix matrix(x, axes.across, axes.along);
  const int64_t lines = x.count(axes.across);
  const int64_t length = x.count(axes.along);
  // Lines that lie side by side are taken a cache line at a time.
  const int64_t fewest = matrix.is_transposed() ? std::min(kPanel, most_lines) : 1;
  const int64_t width = std::clamp<int64_t>(length, 1, Lines<T>::kElements / fewest);
  const int64_t height = std::min(Lines<T>::kElements / width / fewest * fewest, most_lines);
  const Work work{.tasks = ceil_div(lines, height),
                  .cycles = static_cast<double>(x.count()),
                  .scratch = scratch};
  call.run(work, [&](int64_t task, float* memory) {
    Lines<T> some(matrix, {task * height, std::min(height, lines - task * height), 0, length},
                  width);
    body(some, memory);
  });
}

// For an operation with a result for each element.
inline Epilogue epilogue_of_lines(const Invocation& call, const LineAxes& axes,
                                  DataType result = DataType::kFloat32) {
  call.expect(call.input(0).shape == call.output().shape, "an output of its input's shape");
  return {call, axes.across, axes.along, result};
}

}  // namespace tare::cpu
