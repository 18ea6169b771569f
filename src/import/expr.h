// The language that importers write in: tensors as values, with ordinary arithmetic.
//
//   Expr y = max(x * scale + bias, 0);
//
// Arithmetic is gathered into one Elementwise node when its result is first needed. Arithmetic on
// extents never reaches the graph: it folds into Dims, which later decide other shapes.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/failure.h"
#include "graph/graph.h"
#include "import/ratio.h"

namespace tare::lower {

class Composer;
class Expr;

// Operands broadcast as in NumPy, and an integer beside a float becomes a float.
Expr apply(Fn fn, const Expr& a);
Expr apply(Fn fn, const Expr& a, const Expr& b);
Expr select(const Expr& condition, const Expr& a, const Expr& b);
Expr cast(const Expr& x, DataType type);
// A float as the nearest value of a small type, saturating.
Expr quantise_steps(const Expr& x, DataType type);
// float32, or float64 for the types that have more digits than that.
DataType real_type_for(DataType type);
Expr widened(const Expr& x);  // to that type

class Expr {
 public:
  Expr() = default;  // an input that is left out
  // A number takes the type of the tensor that it meets.
  Expr(double number);
  Expr(const Dim& number);
  Expr(int64_t number) : Expr(Dim(number)) {}
  Expr(int number) : Expr(Dim(number)) {}

  explicit operator bool() const { return state_ != nullptr; }

  DataType type() const;
  const Shape& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }
  int axis(int64_t axis) const;  // checked; a negative one counts from the end
  const Dim& operator[](int64_t which) const { return shape()[axis(which)]; }
  Dim count() const { return element_count(shape()); }

  Composer& composer() const;
  ValueId id() const;        // in the graph, to which this adds what it must
  bool is_constant() const;  // whether it depends on neither the inputs nor their shapes
  // Whether it is small and depends on the inputs' shapes, but not on their elements.
  bool is_symbolic() const;
  // The elements of a symbolic tensor or a small constant.
  std::optional<std::vector<Ratio>> known() const;

  // A sequence is a list of tensors. Using it as one fails.
  const std::vector<Expr>& items() const;
  // False for sequences and symbolic tensors, which the graph may never need to know of.
  bool needs_node() const;

  friend Expr operator+(const Expr& a, const Expr& b) { return apply(Fn::kAdd, a, b); }
  friend Expr operator-(const Expr& a, const Expr& b) { return apply(Fn::kSub, a, b); }
  friend Expr operator*(const Expr& a, const Expr& b) { return apply(Fn::kMul, a, b); }
  friend Expr operator/(const Expr& a, const Expr& b) { return apply(Fn::kDiv, a, b); }
  friend Expr operator<(const Expr& a, const Expr& b) { return apply(Fn::kLess, a, b); }
  friend Expr operator>(const Expr& a, const Expr& b) { return apply(Fn::kLess, b, a); }
  friend Expr operator<=(const Expr& a, const Expr& b) { return apply(Fn::kLessEqual, a, b); }
  friend Expr operator>=(const Expr& a, const Expr& b) { return apply(Fn::kLessEqual, b, a); }
  friend Expr operator&(const Expr& a, const Expr& b) { return apply(Fn::kAnd, a, b); }
  friend Expr operator|(const Expr& a, const Expr& b) { return apply(Fn::kOr, a, b); }
  friend Expr operator-(const Expr& a) { return apply(Fn::kNeg, a); }
  friend Expr equal(const Expr& a, const Expr& b) { return apply(Fn::kEqual, a, b); }
  friend Expr min(const Expr& a, const Expr& b) { return apply(Fn::kMin, a, b); }
  friend Expr max(const Expr& a, const Expr& b) { return apply(Fn::kMax, a, b); }
  friend Expr clip(const Expr& x, const Expr& low, const Expr& high) {
    return min(max(x, low), high);
  }
  friend Expr abs(const Expr& x) { return apply(Fn::kAbs, x); }
  friend Expr floor(const Expr& x) { return apply(Fn::kFloor, x); }
  friend Expr sqrt(const Expr& x) { return apply(Fn::kSqrt, x); }
  friend Expr exp(const Expr& x) { return apply(Fn::kExp, x); }
  friend Expr log(const Expr& x) { return apply(Fn::kLog, x); }
  friend Expr tanh(const Expr& x) { return apply(Fn::kTanh, x); }
  friend Expr sigmoid(const Expr& x) { return apply(Fn::kSigmoid, x); }
  friend Expr square(const Expr& x) { return x * x; }

  struct State;
  explicit Expr(State state);
  State& state() const;

 private:
  std::shared_ptr<State> state_;
};

using Exprs = std::vector<Expr>;

// The shape that NumPy gives an operation on tensors of these two.
Shape broadcast(const Shape& a, const Shape& b);

}  // namespace tare::lower
