// A graph that is being put together from Exprs.
#pragma once

#include <functional>
#include <string_view>

#include "import/expr.h"
#include "tare/network.h"

namespace tare::lower {

// Exprs point to their composer, so it stays where it is.
class Composer {
 public:
  Composer() = default;
  Composer(const Composer&) = delete;
  Composer& operator=(const Composer&) = delete;

  Graph graph;
  std::string layer;  // the name of what is being lowered; new nodes have it as their source
  std::function<void(std::string_view)> on_warning;
  Shape turns;                            // of the loops around what is being lowered
  std::map<std::string, int64_t> bounds;  // as ImportOptions has them

  void warn(const std::string& message) const;

  Expr input(const std::string& name, DataType type, Shape shape);
  // One axis of a checked range: a new symbol, or a constant if it cannot vary.
  Dim extent(const ShapeRange& range, int axis, std::string name);
  void output(const std::string& name, const Expr& value);

  // For messages and reports. A value keeps its first name.
  void name(const Expr& value, const std::string& name);

  Expr value(ValueId id);
  Expr constant(ConstantPtr constant, std::string name = {});
  Expr constant(Array array) { return constant(Constant::of(std::move(array))); }
  Expr reals(Dims dims, std::span<const float> values);
  // A small tensor of these elements: symbolic, or a constant if they all are.
  Expr known(DataType type, const Dims& dims, std::vector<Ratio> elements);
  Expr integers(const Shape& values);  // one axis of int64
  Expr sequence(const Exprs& items);
  // A bare number as a scalar tensor.
  Expr number(const Expr& value, DataType type);
  // 0, 1, ... along an axis that has `trailing` axes of extent 1 after it.
  Expr iota(const Dim& extent, int trailing = 0);

  Exprs add_all(OpPtr op, const Exprs& inputs);
  Exprs add_node(Node node);

  // Fails if the two differ at the top of the range, and otherwise has them checked at run time.
  void require_equal(const Dim& a, const Dim& b, std::string_view what);

 private:
  void count_folded(const Constant& constant);

  // Bytes of the constants that were given, and of those that folding has computed and holds.
  double given_ = 0;
  double held_ = 0;
};

// The first output of an operator.
template <class T>
Expr emit(typename T::Attributes attributes, const Exprs& inputs) {
  return inputs.at(0).composer().add_all(make_op<T>(std::move(attributes)), inputs).front();
}

// The range with its defaults filled in. Fails unless 0 <= min <= usual <= max on every axis.
ShapeRange checked(ShapeRange range);

// " --constant NAME=FILE" for each of the inputs that it depends on.
std::string flags_to_fix(const Expr& x);

// The elements of a tensor that decides a shape. These fail, and name the inputs to fix, if it is
// not known at build time.
std::vector<Ratio> ratios_in(const Expr& x);
Shape dims_in(const Expr& x);
Dim dim_in(const Expr& x);  // of one element
Dims integers_in(const Expr& x);
std::vector<float> reals_in(const Expr& x);
Array array_in(const Expr& x);  // of a constant

}  // namespace tare::lower
