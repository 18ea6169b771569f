// The blocked matrix product behind convolution, MatMul and attention.
#pragma once

#include "cpu/runtime/epilogue.h"

namespace tare::cpu {

// Part of a product's depth: some channels of one tap, or all channels of several.
struct Chunk {
  int64_t tap = 0;
  int64_t taps = 1;
  int64_t channel = 0;
  int64_t channels = 0;

  int64_t depth() const { return taps * channels; }
};

constexpr int64_t kMostPointedTaps = 9;
using RowStarts = std::array<const float*, kBlockRows * kMostPointedTaps>;

class Left {
 public:
  struct Depth {
    int64_t taps = 1;
    int64_t channels = 0;
    int64_t most_taps = 1;  // in one chunk
  };

  virtual Depth depth() const = 0;
  virtual bool gathers() const = 0;
  // Points to a chunk of the block's rows: where they lie, or if it gathers in `buffer`.
  virtual LeftRows rows(const Block& block, const Chunk& chunk, RowStarts& starts,
                        float* buffer) const = 0;
  // The row of the right matrix at which the chunk starts.
  virtual int64_t right_row(const Chunk& chunk) const {
    return chunk.tap * depth().channels + chunk.channel;
  }

 protected:
  ~Left() = default;
};

class MatrixLeft final : public Left {
 public:
  MatrixLeft(const Matrix& matrix, int64_t columns) : matrix_(matrix), columns_(columns) {}

  Depth depth() const override { return {.channels = columns_}; }
  bool gathers() const override { return !matrix_.has_float_rows(); }
  LeftRows rows(const Block& block, const Chunk& chunk, RowStarts& starts,
                float* buffer) const override;

 private:
  Matrix matrix_;
  int64_t columns_;
};

// A right matrix that is stored in some way of its own.
class Expander {
 public:
  // Up to a panel's columns of some rows, as [rows][16].
  virtual void expand(const Block& part, float* to) const = 0;

 protected:
  ~Expander() = default;
};

// The right matrix as panels of floats. Only float32 in the layout k16 is used where it lies.
class Right {
 public:
  explicit Right(const Matrix& matrix) : matrix_(matrix) {}
  explicit Right(const Expander& expander) : expander_(&expander) {}
  // An input of the call, checked to hold `groups` matrices in the layout k16. Their type is that
  // of the attribute "weight_type", which has an element for each input from 1 on.
  Right(const Invocation& call, int64_t depth, int64_t columns, int64_t groups = 1, int input = 1);

  Right group(int64_t index) const;
  // How many of the columns from `column` to `end` can be one strip.
  int64_t strip_width(int64_t column, int64_t end, int64_t most) const;
  // `buffer` takes the part, in whole panels, if it must be converted.
  Panels strip(const Block& part, float* buffer) const;
  Ahead ahead(const Block& part) const;

 private:
  int64_t panel_width(int64_t column) const { return std::min(kPanel, columns_ - column); }
  const std::byte* address(const Block& part) const;

  Matrix matrix_;
  const Expander* expander_ = nullptr;
  bool packed_ = false;
  const std::byte* data_ = nullptr;
  DataType type_ = DataType::kFloat32;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
};

// Computes a block of at most kBlockRows x kBlockColumns, and hands it to the epilogue, whose
// matrix has it at `at`. `scratch` is product_scratch(left.gathers()).
void multiply_block(const Left& left, const Right& right, const Block& block,
                    const Epilogue& epilogue, const Block& at, float* scratch);
// The same with any number of columns, into `sums`, whose rows have room for whole panels.
void multiply_block(const Left& left, const Right& right, const Block& block, float* sums,
                    int64_t pitch, float* scratch);

// A matrix cut into blocks, so that `copies` of it keep the threads evenly busy.
class Tiling {
 public:
  Tiling(int64_t rows, int64_t columns, int64_t copies, int threads, int64_t most_rows = kBlockRows,
         int64_t most_columns = kBlockColumns);

  int64_t blocks() const { return down_ * across_; }
  Block block(int64_t index) const;

 private:
  int64_t rows_;
  int64_t columns_;
  int64_t down_ = 0;
  int64_t across_ = 0;
};

// Roughly, for Work.
inline double product_cycles(int64_t results, int64_t depth) {
  return static_cast<double>(results) * static_cast<double>(depth + kPanel) / kPanel;
}

}  // namespace tare::cpu
