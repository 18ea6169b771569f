// What stands behind an Expr.
#pragma once

#include "import/expr.h"

namespace tare::lower {

// Shapes, axes and tables of scales are far smaller than this.
constexpr int64_t kMaxKnownElements = 1024;

struct Expr::State : TensorType {
  Composer* composer = nullptr;  // null for a bare number
  ValueId id = -1;               // once it is in the graph
  bool constant = false;

  // Until then it is this term over these arguments,
  Term term = {};
  Exprs arguments = {};
  double number = 0;  // a bare one, before it is rounded to a type
  // or it is symbolic, and these are its elements.
  std::vector<Ratio> elements = {};

  std::optional<Exprs> items = {};  // of a sequence, which is no tensor at all
};

// Adds the Elementwise node that computes a pending term.
ValueId add_formula(const Expr& root);
// How far a pending term is from fitting one formula: true if it has too many terms or operands.
bool overflows_formula(const Expr& root);

}  // namespace tare::lower
