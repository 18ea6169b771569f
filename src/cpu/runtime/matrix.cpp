#include "cpu/runtime/matrix.h"

#include <algorithm>

namespace tare::cpu {
namespace {

template <class T>
void store_block(const T* from, int64_t pitch, int64_t rows, int64_t columns, std::byte* to,
                 DataType type, Strides strides) {
  with_element_type(type, [&]<class Stored>(Stored) {
    auto* target = reinterpret_cast<Stored*>(to);
    if constexpr (std::is_same_v<T, float> && std::is_same_v<Stored, float>) {
      copy_floats(from, {pitch, 1}, target, strides, rows, columns);
    } else {
      for (int64_t row = 0; row < rows; ++row, from += pitch, target += strides.row) {
        int64_t i = 0;
        if constexpr (std::is_same_v<T, float>) {
          if (std::is_same_v<Stored, Half> && strides.column == 1) {
            i = narrow_floats(from, columns, reinterpret_cast<uint16_t*>(target));
          }
        }
        for (; i < columns; ++i) target[i * strides.column] = narrowed<Stored>(from[i]);
      }
    }
  });
}

}  // namespace

template <class T>
void load_block(const std::byte* from, DataType type, Strides strides, int64_t rows,
                int64_t columns, T* to, int64_t pitch) {
  with_element_type(type, [&]<class Stored>(Stored) {
    const auto* source = reinterpret_cast<const Stored*>(from);
    if constexpr (std::is_same_v<T, float> && std::is_same_v<Stored, float>) {
      copy_floats(source, strides, to, {pitch, 1}, rows, columns);
    } else {
      if (strides.column == 1 && strides.row == columns && pitch == columns)
        columns *= std::exchange(rows, 1);
      for (int64_t row = 0; row < rows; ++row, source += strides.row, to += pitch) {
        int64_t i = 0;
        if constexpr (std::is_same_v<T, float>) {
          if (strides.column == 1) {
            i = widen_floats(reinterpret_cast<const std::byte*>(source), type, columns, to);
          }
        }
        for (; i < columns; ++i) to[i] = widened<T>(source[i * strides.column]);
      }
    }
  });
}

Fold::Fold(const Tensor& tensor, const Axes& axes) {
  for (const int axis : axes) {
    const int64_t size = tensor.shape[axis];
    const int64_t stride = tensor.strides[axis];
    if (size <= 1) continue;
    if (sizes_[last_] == 1 || strides_[last_] == size * stride) {
      sizes_[last_] *= size;
    } else {
      sizes_[++last_] = size;
    }
    strides_[last_] = stride;
  }
}

Fold::Run Fold::run(int64_t position) const {
  if (last_ == 0) return {position * stride(), INT64_MAX};
  Run run{0, sizes_[last_] - position % sizes_[last_]};
  for (int i = last_; i > 0; --i) {
    run.offset += position % sizes_[i] * strides_[i];
    position /= sizes_[i];
  }
  run.offset += position * strides_[0];
  return run;
}

// body(offset in the tensor, offset in the dense block, rows, columns)
template <class Body>
void Matrix::for_each_piece(const Block& block, int64_t pitch, const Body& body) const {
  for (int64_t row = 0; row < block.rows;) {
    const Fold::Run down = rows_.run(block.row + row);
    const int64_t rows = std::min(down.length, block.rows - row);
    for (int64_t column = 0; column < block.columns;) {
      const Fold::Run across = columns_.run(block.column + column);
      const int64_t columns = std::min(across.length, block.columns - column);
      body(origin_ + down.offset + across.offset, row * pitch + column, rows, columns);
      column += columns;
    }
    row += rows;
  }
}

void Matrix::row_starts(int64_t row, int64_t rows, float** starts) const {
  for_each_piece({row, rows, 0, 1}, 1, [&](int64_t offset, int64_t at, int64_t count, int64_t) {
    float* start = reinterpret_cast<float*>(data_) + offset;
    const int64_t stride = rows_.stride();
    for (int64_t i = 0; i < count; ++i) starts[at + i] = start + i * stride;
  });
}

template <class T>
void Matrix::load(const Block& block, T* to, int64_t pitch) const {
  for_each_piece(block, pitch, [&](int64_t offset, int64_t at, int64_t rows, int64_t columns) {
    load_block(data_ + offset * size_of(type_), type_, {rows_.stride(), columns_.stride()}, rows,
               columns, to + at, pitch);
  });
}

template <class T>
void Matrix::store(const Block& block, const T* from, int64_t pitch) const {
  for_each_piece(block, pitch, [&](int64_t offset, int64_t at, int64_t rows, int64_t columns) {
    store_block(from + at, pitch, rows, columns, data_ + offset * size_of(type_), type_,
                {rows_.stride(), columns_.stride()});
  });
}

void Matrix::load_offsets(const Block& block, int64_t* to, int64_t pitch) const {
  for_each_piece(block, pitch, [&](int64_t offset, int64_t at, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        to[at + row * pitch + column] = offset + row * rows_.stride() + column * columns_.stride();
      }
    }
  });
}

template void Matrix::load(const Block&, float*, int64_t) const;
template void Matrix::load(const Block&, int64_t*, int64_t) const;
template void Matrix::load(const Block&, double*, int64_t) const;
template void Matrix::store(const Block&, const double*, int64_t) const;
template void load_block(const std::byte*, DataType, Strides, int64_t, int64_t, double*, int64_t);
template void Matrix::store(const Block&, const float*, int64_t) const;
template void Matrix::store(const Block&, const int64_t*, int64_t) const;
template void load_block(const std::byte*, DataType, Strides, int64_t, int64_t, float*, int64_t);
template void load_block(const std::byte*, DataType, Strides, int64_t, int64_t, int64_t*, int64_t);

}  // namespace tare::cpu
