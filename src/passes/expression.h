// Reading a run of elementwise nodes as one expression, however an exporter has divided it.
#pragma once

#include "passes/editor.h"

namespace tare::passes {

// A value, or a term inside the formula that gives one. Copies and casts between floats are
// skipped.
class Expression {
 public:
  Expression(const Editor& editor, ValueId value) : Expression(editor, value, -1) {}

  // Its outermost function. A value that no Elementwise gives is an Fn::kOperand.
  Fn fn() const { return term_ == nullptr ? Fn::kOperand : term_->fn; }
  Expression a() const { return {*editor_, owner_, term_->a}; }
  Expression b() const { return {*editor_, owner_, term_->b}; }
  Expression c() const { return {*editor_, owner_, term_->c}; }
  // The arguments in both orders if it is `fn`; otherwise none.
  std::vector<std::pair<Expression, Expression>> both_ways(Fn fn) const;

  std::optional<float> number() const;
  bool is_near(double number) const;
  std::optional<ValueId> value() const;
  ValueId owner() const { return owner_; }  // the value that it is, or is a part of
  // Its producer, if it is a value and that is a T with no epilogue.
  template <class T>
  const Node* plain() const {
    return editor_->plain<T>(owner_);
  }

  friend bool operator==(const Expression&, const Expression&) = default;

 private:
  Expression(const Editor& editor, ValueId owner, int term);

  const Editor* editor_;
  ValueId owner_;
  const Term* term_ = nullptr;
};

// An expression as a number times powers of factors.
struct Product {
  struct Factor {
    Expression base;
    double power;
  };

  // Does not look inside `whole`.
  explicit Product(const Expression& expression, const std::optional<Expression>& whole = {});
  // Removes a factor, if it is there.
  bool take(const Expression& base, double power);

  double coefficient = 1;
  std::vector<Factor> factors;

 private:
  void multiply(const Expression& by, double power, const std::optional<Expression>& whole,
                int depth);
};

// As closely as a float16 model can state a number.
bool is_near(double a, double b);

}  // namespace tare::passes
