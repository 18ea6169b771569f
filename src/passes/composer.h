// Putting formulas together from parts of others, with each term and operand once.
#pragma once

#include "passes/editor.h"

namespace tare::passes {

// Each method that gives an int gives the number of a term.
class Composer {
 public:
  explicit Composer(const Editor& editor) : editor_(editor) {}

  int result(DataType type = DataType::kFloat32) { return add({.fn = Fn::kResult, .type = type}); }
  int operand(ValueId id);
  int real(float value) { return add({.fn = Fn::kConstant, .real = value}); }
  int integer(const Dim& value);
  int cast(int a, DataType type) { return add({.fn = Fn::kCast, .type = type, .a = a}); }
  int apply(Fn fn, int a, int b = -1, int c = -1);
  int add(Term term);  // but not an operand
  // What `a` would be after a store into a tensor of this type, but for rounding to float16.
  int stored(int a, DataType type);

  // A node's epilogue; its result if it has none. `swap` may give a term to use in place of one.
  using Swap = std::function<std::optional<int>(int number, const Term& term)>;
  int epilogue_of(const Node& node, const Swap& swap = {});

  // A node whose epilogue is term `value` and what that needs; nothing if that is too much.
  std::optional<Node> finish(OpPtr op, std::vector<ValueId> inputs, int value) const;

 private:
  int simplified(const Term& term);

  const Editor& editor_;
  Formula formula_;  // its operands' indices are values
};

}  // namespace tare::passes
