#include "cuda/ops/bias.h"

#include <algorithm>

namespace tare::cuda {
namespace {

bool is_bias(const Strided& operand, int channel_axis) {
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (axis != channel_axis && operand.shape[axis] != 1) return false;
  }
  return operand.constant != nullptr && is_float(operand.type);
}

}  // namespace

BiasSplit split_bias(const Problem& problem, int channel_axis) {
  const std::vector<Term>& terms = problem.epilogue.terms;
  const auto is_result = [&](int term) { return term >= 0 && terms[term].fn == Fn::kResult; };
  const auto reads_result = [&](const Term& term) {
    return is_result(term.a) || is_result(term.b) || is_result(term.c);
  };
  BiasSplit split = {.rest = problem.epilogue};
  if (std::count_if(terms.begin(), terms.end(), reads_result) != 1) return split;
  const auto sum = std::find_if(terms.begin(), terms.end(), reads_result);
  if (sum->fn != Fn::kAdd) return split;
  const Term& other = terms[is_result(sum->a) ? sum->b : sum->a];
  if (other.fn != Fn::kOperand || !is_bias(problem.operands[other.index], channel_axis))
    return split;
  split.operand = other.index;
  split.rest.terms[sum - terms.begin()] = {.fn = Fn::kResult};
  return split;
}

void epilogue_after_bias(KernelSource& source, const Problem& problem, int channel_axis) {
  const BiasSplit bias = split_bias(problem, channel_axis);
  if (bias.operand >= 0) source.declare(fmt::format("#define BIAS operand{}", bias.operand));
  source.epilogue(bias.rest);
}

}  // namespace tare::cuda
