// The blocked product of bytes behind integer convolutions and matrix products.
#pragma once

#include "cpu/kernels/integers.h"
#include "cpu/runtime/product.h"

namespace tare::cpu {

// Part of a product's depth. That is one segment, or in a transposed convolution one for each tap.
struct Terms {
  int64_t segment = 0;
  int64_t first = 0;  // a multiple of four
  int64_t count = 0;
};

class ByteLeft {
 public:
  struct Rows {
    const std::byte* data = nullptr;
    int64_t pitch = 0;
  };

  ByteLeft(DataType type, int64_t segments, int64_t depth)
      : type(type), segments(segments), depth(depth) {}

  // The terms of the block's rows where they lie, if they are dense and the rows evenly spaced.
  virtual std::optional<Rows> in_place(const Block& block, const Terms& terms) const = 0;
  virtual void gather(const Block& block, const Terms& terms, std::byte* to,
                      int64_t pitch) const = 0;
  // The right matrix's segment that meets one of these.
  virtual int64_t right_segment(int64_t segment) const { return segment; }

  DataType type;
  int64_t segments;
  int64_t depth;  // of each

 protected:
  ~ByteLeft() = default;
};

// The right matrix, of int8: packed in the layout q16, or with any strides.
class ByteRight {
 public:
  ByteRight(const Matrix& matrix, int64_t depth) : matrix_(matrix), depth_(depth) {}
  // Input 1 of the call, checked to hold `groups` matrices.
  ByteRight(const Invocation& call, int64_t segments, int64_t depth, int64_t columns,
            int64_t groups);

  ByteRight group(int64_t index) const;
  // The panels from `column` on, where they lie or else in `buffer`, and the bytes between them.
  ByteLeft::Rows strip(const Terms& terms, int64_t column, int64_t columns,
                       std::byte* buffer) const;
  Ahead ahead(const Terms& terms, int64_t column) const;

 private:
  Matrix matrix_;
  const std::byte* data_ = nullptr;
  int64_t depth_;
  int64_t panel_bytes_ = 0;  // 0 unless it is packed
  int64_t panels_ = 0;
};

// How the call's formula takes the sums: as float32, or as int64.
DataType sums_type(const Invocation& call);

// As multiply_block(). `scratch` is kByteScratch.
void multiply_bytes(const ByteLeft& left, const ByteRight& right, const Block& block,
                    const Epilogue& epilogue, const Block& at, float* scratch);

}  // namespace tare::cpu
