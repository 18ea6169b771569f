#include "passes/quantised/forms.h"

#include <algorithm>
#include <cmath>

#include "graph/elements.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/reduce.h"
#include "graph/ops/reshape.h"
#include "graph/ops/transpose.h"

namespace tare::passes {
namespace {

using Form = std::optional<QuantisedWeights>;

// The two sides of a constant that is (small integers) * (steps), if it is one.
Form split_product(const Derivation& how, const Dims& dims) {
  const std::vector<Term>& terms = how.epilogue.terms;
  if (how.operands.empty() || size_of(how.operands[0]->type()) != 1 ||
      how.operands[0]->dims() != dims || terms.back().fn != Fn::kMul ||
      wide(terms.back().type) != DataType::kFloat32) {
    return {};
  }
  const Term& factor = terms[terms.back().b];
  if (factor.fn != Fn::kOperand && factor.fn != Fn::kConstant) return {};
  const ConstantPtr steps =
      factor.fn == Fn::kOperand
          ? how.operands[factor.index]
          : Constant::of(Array::of(Dims(dims.size(), 1), std::span(&factor.real, 1)));
  const Formula rest{{terms.begin(), terms.begin() + terms.back().a + 1}};
  const auto fits = [](float x) { return x >= -128 && x <= 127 && x == std::floor(x); };
  if (!all_elements(*computed(rest, how.operands, DataType::kFloat32), fits)) return {};
  return QuantisedWeights{computed(rest, how.operands, DataType::kInt8), steps, nullptr,
                          blocks_of(dims, steps->dims())};
}

QuantisedWeights transposed_form(QuantisedWeights form, const OpPtr& op) {
  const std::vector<int>& order = op->as<ops::Transpose>()->order;
  for (ConstantPtr* part : {&form.integers, &form.steps, &form.zeros}) {
    if (*part)
      *part =
          Constant::derived({op, {*part}}, (*part)->type(), ops::permuted((*part)->dims(), order));
  }
  form.blocks = ops::permuted(form.blocks, order);
  return form;
}

// Nothing unless the blocks are still blocks.
Form reshaped_form(QuantisedWeights form, const Dims& dims) {
  const Dims from = form.integers->dims();
  Dims blocks(dims.size(), 1);
  for (const ops::AxisGroup& group : ops::match_axes(to_shape(from), to_shape(dims))) {
    // In row-major order, the group's elements share a step in runs of this length.
    int64_t run = 1;
    bool is_open = true;
    for (auto axis = group.from.rbegin(); axis != group.from.rend(); ++axis) {
      const int64_t block = std::min(form.blocks[*axis], from[*axis]);
      if ((!is_open && block > 1) || (group.from.size() > 1 && from[*axis] % block != 0)) return {};
      run *= block;
      is_open = is_open && block == from[*axis];
    }
    for (auto axis = group.to.rbegin(); axis != group.to.rend(); ++axis) {
      const int64_t block = blocks[*axis] = std::min(run, dims[*axis]);
      if (group.to.size() > 1 && (run % block != 0 || dims[*axis] % block != 0)) return {};
      run /= block;
    }
  }
  Dims counts = dims;
  for (size_t axis = 0; axis < dims.size(); ++axis)
    counts[axis] = ceil_div(dims[axis], blocks[axis]);
  if (element_count(counts) != element_count(form.steps->dims())) return {};
  return QuantisedWeights{reshaped(form.integers, dims), reshaped(form.steps, counts),
                          form.zeros ? reshaped(form.zeros, counts) : nullptr, blocks};
}

ConstantPtr reduced(ops::Reduce::Kind kind, const ConstantPtr& x, const std::vector<int>& axes) {
  Dims dims = x->dims();
  for (const int axis : axes) dims[axis] = 1;
  return Constant::derived({make_op<ops::Reduce>({kind, axes}), {x}}, DataType::kFloat32, dims);
}

// Operand 0 in steps of operand 1.
Formula nearest(DataType type) {
  Formula formula;
  const int weight = formula.operand(0);
  formula.quantise(formula.apply(Fn::kDiv, weight, formula.operand(1)), type);
  return formula;
}

bool is_finite(const Constant& constant) {
  return all_elements(constant, [](float x) { return std::isfinite(x); });
}

}  // namespace

Form quantised_form(const Constant& constant) {
  if (element_count(constant.dims()) == 0) return {};
  if (const QuantisedWeights* parts = parts_of(constant)) return *parts;
  const Derivation* how = constant.derivation();
  if (how == nullptr) return {};
  if (how->op->as<ops::Elementwise>() != nullptr) {
    const std::vector<Term>& terms = how->epilogue.terms;
    const bool casts = terms.size() == 2 && terms[0].fn == Fn::kOperand &&
                       terms[1].fn == Fn::kCast && is_float(terms[1].type) &&
                       size_of(terms[1].type) > 1 && how->operands[0]->dims() == constant.dims();
    return casts ? quantised_form(*how->operands[0]) : split_product(*how, constant.dims());
  }
  const bool transposes = how->op->as<ops::Transpose>() != nullptr;
  if (!transposes && how->op->as<ops::Reshape>() == nullptr) return {};
  const Form found = quantised_form(*how->inputs[0]);
  if (!found) return {};
  return transposes ? transposed_form(*found, how->op) : reshaped_form(*found, constant.dims());
}

Form form_by_channel(const Weights& weights) {
  const Form form = quantised_form(*weights.constant);
  const Form grouped = form ? reshaped_form(*form, weights.grouped) : std::nullopt;
  if (!grouped || grouped->steps->dims()[1] * grouped->steps->dims()[3] != 1) return {};
  const auto flat = [&](const ConstantPtr& part) -> ConstantPtr {
    if (!part) return nullptr;
    const Array given = part->read().converted(DataType::kFloat32);
    const Array all(DataType::kFloat32, {weights.channels});
    for (int64_t i = 0; i < all.count(); ++i) {
      const int64_t group = i / weights.grouped[2] / grouped->blocks[0];
      all.as<float>()[i] =
          given.as<float>()[group * given.dims()[2] + i % weights.grouped[2] / grouped->blocks[2]];
    }
    return Constant::of(all);
  };
  return QuantisedWeights{form->integers, flat(grouped->steps), flat(grouped->zeros)};
}

Form rounded_by_channel(const Weights& weights, DataType type) {
  Formula size;
  size.apply(Fn::kAbs, size.operand(0));
  const ConstantPtr sizes =
      computed(size, {reshaped(weights.constant, weights.grouped)}, DataType::kFloat32);
  if (!is_finite(*weights.constant)) return {};
  const Array steps =
      reduced(ops::Reduce::Kind::kMax, sizes, {1, 3})->read().reshaped({weights.channels});
  const auto top = static_cast<float>(traits_of(type).highest);
  for (float& x : steps.as<float>()) x = std::isnormal(x / top) ? x / top : 1;
  return QuantisedWeights{by_channel(weights, nearest(type), steps, type), Constant::of(steps)};
}

// The extreme of a block, with its sign, becomes -8: that uses all sixteen values.
Form rounded_in_blocks(const ConstantPtr& matrix, int axis) {
  constexpr int64_t kBlock = 32;
  const Dims& dims = matrix->dims();
  if (dims[axis] % kBlock != 0 || !is_finite(*matrix)) return {};
  Dims counts = dims;
  counts[axis] /= kBlock;
  Dims split = counts;
  split.insert(split.begin() + axis + 1, kBlock);
  const ConstantPtr blocks = reshaped(matrix, split);

  Formula step;
  const int high = step.operand(0);
  const int low = step.operand(1);
  const int extreme =
      step.apply(Fn::kSelect, step.apply(Fn::kLess, high, step.apply(Fn::kNeg, low)), low, high);
  step.apply(Fn::kMul, extreme, step.real(-0.125F));
  const Array exact = computed(step,
                               {reduced(ops::Reduce::Kind::kMax, blocks, {axis + 1}),
                                reduced(ops::Reduce::Kind::kMin, blocks, {axis + 1})},
                               DataType::kFloat32)
                          ->read();
  // Steps of half precision make it 4.5 bits a weight, where none loses much more than a weight
  // does.
  const auto suits_half = [](float x) {
    return x == 0 || (std::abs(x) >= 0x1p-18F && std::abs(x) <= 65504);
  };
  const bool halves = std::all_of(exact.as<float>().begin(), exact.as<float>().end(), suits_half);
  const ConstantPtr steps = Constant::of(halves ? exact.converted(DataType::kFloat16) : exact);
  Dims sizes = {1, 1};
  sizes[axis] = kBlock;
  return QuantisedWeights{
      reshaped(computed(nearest(DataType::kInt4), {blocks, steps}, DataType::kInt4), dims),
      reshaped(steps, counts), nullptr, sizes};
}

}  // namespace tare::passes
