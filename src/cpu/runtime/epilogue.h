// Takes an operation's results block by block, applies the step's formula, and stores them.
#pragma once

#include <optional>

#include "cpu/kernels/tiles.h"
#include "cpu/runtime/invocation.h"
#include "cpu/runtime/layout.h"
#include "cpu/runtime/stage_list.h"

namespace tare::cpu {

// Every step-th position of the output along each axis, from `origin` on.
struct Lattice {
  PerAxis origin = {};
  PerAxis step = {1, 1, 1, 1, 1, 1, 1, 1};
};

// The pointers with which a kernel finishes the rows of one block itself.
struct RowTables {
  std::array<float*, kBlockRows> outputs;
  std::array<float*, kBlockRows> residuals;
};

class Epilogue {
 public:
  // Sees the output as a matrix with these rows and columns. Results come as wide(result),
  // though an operation on bytes may hand on floats that hold bytes.
  Epilogue(const Invocation& call, const Axes& rows, const Axes& columns,
           DataType result = DataType::kFloat32, const Lattice& lattice = {});

  // `results` holds that wide type, or is null for a formula that has no result. Each element of
  // an operand is read before the same element of the output is written, so the two may be one.
  void store(const Block& block, const void* results, int64_t pitch) const;

  // If the formula is a Finish, sets `results` up so that a kernel applies it and stores the rows
  // of this block. Otherwise the kernel leaves sums for store().
  bool direct(const Block& block, RowTables& tables, Results& results) const;

  // Whether some tensor lies column by column, so that blocks should not be single rows.
  bool transposes() const { return transposes_; }
  double cycles_per_element() const;
  bool takes_floats() const { return results_ == DataType::kFloat32; }

 private:
  class Interpreter;

  std::optional<Finish> match_finish();
  void store_in_stages(const Block& block, const float* results, int64_t pitch) const;

  const Formula& formula_;
  SymbolValues symbols_;
  DataType results_;  // a wide type
  Matrix output_;
  std::array<Matrix, Formula::kMaxOperands> operands_;
  std::array<Matrix, kMaxRank> positions_;  // their offsets are the positions along each axis
  bool transposes_ = false;
  std::optional<Finish> finish_;
  const Matrix* residual_ = nullptr;
  int operand_count_;
  StageList stages_;
};

}  // namespace tare::cpu
