// A tensor seen as a matrix: some of its axes count the rows, and the others the columns.
//
// Operations compute on dense blocks of float or int64_t. Loading and storing such blocks is the
// one place that deals with every stride and every type.
#pragma once

#include <utility>

#include "cpu/kernels/copy.h"
#include "cpu/runtime/tensor.h"

namespace tare::cpu {

struct Block {
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;
};

// Several axes, counted as one in row-major order.
class Fold {
 public:
  // From `offset` on, `length` positions are stride() apart.
  struct Run {
    int64_t offset;
    int64_t length;
  };

  Fold() = default;
  Fold(const Tensor& tensor, const Axes& axes);

  int64_t stride() const { return strides_[last_]; }
  bool is_even() const { return last_ == 0; }  // all of it is one run
  bool is_dense() const { return is_even() && (stride() == 1 || sizes_[0] == 1); }
  Run run(int64_t position) const;

 private:
  int last_ = 0;
  PerAxis sizes_ = {1};
  PerAxis strides_ = {0};
};

class Matrix {
 public:
  Matrix() = default;
  Matrix(const Tensor& tensor, const Axes& rows, const Axes& columns, int64_t origin = 0)
      : data_(tensor.data),
        type_(tensor.type),
        origin_(origin),
        rows_(tensor, rows),
        columns_(tensor, columns) {}

  DataType type() const { return type_; }
  const Fold& rows() const { return rows_; }
  const Fold& columns() const { return columns_; }
  bool has_float_rows() const { return type_ == DataType::kFloat32 && columns_.is_dense(); }
  // Whether it lies in memory column by column.
  bool is_transposed() const { return rows_.stride() == 1 && columns_.stride() > 1; }

  // Of the element at these offsets, as the folds' runs give them.
  std::byte* address(int64_t row_offset, int64_t column_offset) const {
    return data_ + (origin_ + row_offset + column_offset) * size_of(type_);
  }

  // These two need has_float_rows().
  float* row_start(int64_t row) const {
    return reinterpret_cast<float*>(data_) + origin_ + rows_.run(row).offset;
  }
  void row_starts(int64_t row, int64_t rows, float** starts) const;

  // The block as floats and their pitch: where it lies if it can be read so, or else in `buffer`.
  std::pair<const float*, int64_t> floats(const Block& block, float* buffer) const {
    if (has_float_rows() && rows_.is_even())
      return {row_start(block.row) + block.column, rows_.stride()};
    load(block, buffer, block.columns);
    return {buffer, block.columns};
  }

  // T is float, double or int64_t. `pitch` is the distance between the rows of the dense block.
  template <class T>
  void load(const Block& block, T* to, int64_t pitch) const;
  template <class T>
  void store(const Block& block, const T* from, int64_t pitch) const;
  // Each element's offset, in place of its value.
  void load_offsets(const Block& block, int64_t* to, int64_t pitch) const;

 private:
  template <class Body>
  void for_each_piece(const Block& block, int64_t pitch, const Body& body) const;

  std::byte* data_ = nullptr;
  DataType type_ = DataType::kFloat32;
  int64_t origin_ = 0;
  Fold rows_;
  Fold columns_;
};

// Reads evenly spaced elements of any type into a dense block.
template <class T>
void load_block(const std::byte* from, DataType type, Strides strides, int64_t rows,
                int64_t columns, T* to, int64_t pitch);

}  // namespace tare::cpu
