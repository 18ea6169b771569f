// A formula as stages for run_stages(), if all that it computes on is floats and bytes.
#pragma once

#include "cpu/kernels/stages.h"
#include "cpu/runtime/matrix.h"

namespace tare::cpu {

class StageList {
 public:
  // The results are plane 0, as floats, and the operands follow. False if there are no stages for
  // the formula.
  bool compile(const Formula& formula, std::span<const Matrix> operands, DataType output);
  // Stages that store the results as they are.
  void copy_results();

  std::span<const Stage> stages() const { return {stages_.data(), count_}; }

 private:
  class Compiler;

  size_t count_ = 0;
  std::array<Stage, 2 * Formula::kMaxTerms> stages_;
};

}  // namespace tare::cpu
