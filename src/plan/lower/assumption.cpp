#include "plan/lower/assumption.h"

#include <algorithm>

#include "graph/ops/elementwise.h"
#include "plan/lower/strides.h"

namespace tare::plan {

void Assumption::apply(Dim& dim) const {
  const std::vector<int> used = dim.symbols();
  if (!std::binary_search(used.begin(), used.end(), symbol)) return;
  auto [kind, number, a, b] = dim.parts();
  apply(a);
  apply(b);
  switch (kind) {
    case Dim::Kind::kAdd: dim = a + b; break;
    case Dim::Kind::kMultiply: dim = a * b; break;
    case Dim::Kind::kFloorDiv: dim = b == 0 ? b : floor_div(a, b); break;
    case Dim::Kind::kMin: dim = min(a, b); break;
    case Dim::Kind::kMax: dim = max(a, b); break;
    default: dim = value;
  }
}

void Assumption::apply(Shape& dims) const {
  for (Dim& dim : dims) apply(dim);
}

// Other operators' attributes keep the symbol, which has that value whenever they run.
void Assumption::apply(Problem& problem) const {
  for (auto* tensors : {&problem.inputs, &problem.operands, &problem.outputs}) {
    for (Strided& tensor : *tensors) {
      apply(tensor.shape);
      apply(tensor.strides);
    }
  }
  for (Strided& operand : problem.operands) operand = as_operand(operand);
  for (Term& term : problem.epilogue.terms) apply(term.integer);
  if (problem.op->as<ops::Elementwise>() != nullptr) {
    problem.op = make_op<ops::Elementwise>({problem.outputs[0].shape});
  }
}

}  // namespace tare::plan
