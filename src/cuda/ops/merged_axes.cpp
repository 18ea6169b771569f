#include "cuda/ops/merged_axes.h"

#include <algorithm>

#include "cuda/ops/sweep.h"

namespace tare::cuda {

MergedAxes merge_axes(Problem problem, int lead, std::vector<int64_t> kinds) {
  const auto is_position = [](const Term& term) { return term.fn == Fn::kIndex; };
  const std::vector<Term>& terms = problem.epilogue.terms;
  if (std::any_of(terms.begin(), terms.end(), is_position)) {
    return {std::move(problem), std::move(kinds)};
  }

  std::vector<Strided*> tensors;
  for (std::vector<Strided>* list : {&problem.inputs, &problem.operands, &problem.outputs}) {
    for (Strided& tensor : *list) tensors.push_back(&tensor);
  }
  const Shape shape = problem.view(lead).shape;
  const auto stride = [](const Strided* tensor, int axis) {
    return tensor->shape[axis] == 1 ? Dim(0) : tensor->strides[axis];
  };
  Shape extents;
  std::vector<int> kept;  // the innermost of each group of merged axes
  for (const int axis : memory_order(problem.view(lead))) {
    if (shape[axis] == 1) continue;
    const auto continues = [&](const Strided* tensor) {
      return stride(tensor, kept.back()) == stride(tensor, axis) * shape[axis];
    };
    if (!kept.empty() && kinds[kept.back()] == kinds[axis] &&
        std::all_of(tensors.begin(), tensors.end(), continues) &&
        (extents.back() * shape[axis]).highest() < INT32_MAX / 2) {
      extents.back() *= shape[axis];
      kept.back() = axis;
    } else {
      extents.push_back(shape[axis]);
      kept.push_back(axis);
    }
  }
  for (Strided* tensor : tensors) {
    Shape strides;
    for (const int axis : kept) strides.push_back(stride(tensor, axis));
    tensor->shape = extents;
    tensor->strides = std::move(strides);
  }
  std::vector<int64_t> kept_kinds;
  kept_kinds.reserve(kept.size());
  for (const int axis : kept) kept_kinds.push_back(kinds[axis]);
  return {std::move(problem), std::move(kept_kinds)};
}

}  // namespace tare::cuda
