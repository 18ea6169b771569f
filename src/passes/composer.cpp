#include "passes/composer.h"

#include <algorithm>
#include <cmath>

namespace tare::passes {

int Composer::operand(ValueId id) {
  return add({.fn = Fn::kOperand, .type = editor_[id].type, .index = id});
}

int Composer::integer(const Dim& value) {
  Formula one;
  one.integer(value);
  return add(one.terms[0]);
}

int Composer::apply(Fn fn, int a, int b, int c) {
  formula_.apply(fn, a, b, c);
  const Term term = formula_.terms.back();
  formula_.terms.pop_back();
  return add(term);
}

// An earlier or cheaper term with the same value, or -1.
int Composer::simplified(const Term& term) {
  const auto is = [&](int number, float value) {
    const Term& other = formula_.terms[number];
    return other.fn == Fn::kConstant && is_float(other.type) && other.number() == value;
  };
  switch (term.fn) {
    case Fn::kCast: {
      const DataType from = formula_.terms[term.a].type;
      return term.type == wide(from) ? term.a : -1;
    }
    case Fn::kMul: return is(term.a, 1) ? term.b : (is(term.b, 1) ? term.a : -1);
    case Fn::kPow:
      if (is(term.b, 2)) return apply(Fn::kMul, term.a, term.a);
      return is(term.b, 3) ? apply(Fn::kMul, apply(Fn::kMul, term.a, term.a), term.a) : -1;
    default: return -1;
  }
}

int Composer::add(Term term) {
  if (is_float(term.type) && term.fn != Fn::kCast) term.type = wide(term.type);
  if (const int simpler = simplified(term); simpler >= 0) return simpler;
  std::vector<Term>& terms = formula_.terms;
  const auto known = std::find_if(terms.begin(), terms.end(), [&](const Term& other) {
    return other == term && std::signbit(other.real) == std::signbit(term.real);
  });
  if (known != terms.end()) return static_cast<int>(known - terms.begin());
  terms.push_back(std::move(term));
  return formula_.last();
}

int Composer::stored(int a, DataType type) {
  const Term& term = formula_.terms[a];
  const bool in_range = term.fn == Fn::kCast || term.fn == Fn::kQuantise ||
                        term.fn == Fn::kOperand ||
                        (term.fn >= Fn::kEqual && term.fn <= Fn::kLessEqual);
  if (in_range && term.type == type) return a;
  return cast(a, is_float(type) && type != DataType::kFloat8 ? wide(type) : type);
}

int Composer::epilogue_of(const Node& node, const Swap& swap) {
  Formula formula = node.epilogue;
  if (formula.empty()) formula.result(editor_[node.outputs[0]].type);
  std::vector<int> numbers;
  for (Term term : formula.terms) {
    int number = swap ? swap(static_cast<int>(numbers.size()), term).value_or(-1) : -1;
    if (number < 0 && term.fn == Fn::kOperand) number = operand(node.operands[term.index]);
    for (int* argument : {&term.a, &term.b, &term.c}) {
      if (*argument >= 0) *argument = numbers[*argument];
    }
    numbers.push_back(number >= 0 ? number : add(term));
  }
  return numbers.back();
}

std::optional<Node> Composer::finish(OpPtr op, std::vector<ValueId> inputs, int value) const {
  std::vector<bool> needed(value + 1);
  needed[value] = true;
  for (int i = value; i >= 0; --i) {
    const Term& term = formula_.terms[i];
    for (const int argument : {term.a, term.b, term.c}) {
      if (needed[i] && argument >= 0) needed[argument] = true;
    }
  }
  Node node{std::move(op), std::move(inputs)};
  std::vector<Term>& terms = node.epilogue.terms;
  std::vector<int> numbers(value + 1);
  for (int i = 0; i <= value; ++i) {
    if (!needed[i]) continue;
    numbers[i] = static_cast<int>(terms.size());
    Term& term = terms.emplace_back(formula_.terms[i]);
    for (int* argument : {&term.a, &term.b, &term.c}) {
      if (*argument >= 0) *argument = numbers[*argument];
    }
    if (term.fn != Fn::kOperand) continue;
    node.operands.push_back(term.index);
    term.index = static_cast<int>(node.operands.size()) - 1;
  }
  if (terms.size() > Formula::kMaxTerms || node.operands.size() > Formula::kMaxOperands) return {};
  // Only the general kernels know float64.
  const auto is_double = [](const Term& term) { return term.type == DataType::kFloat64; };
  if (!node.inputs.empty() && std::any_of(terms.begin(), terms.end(), is_double)) return {};
  if (terms.size() == 1 && terms[0].fn == Fn::kResult && is_float(terms[0].type)) terms.clear();
  return node;
}

}  // namespace tare::passes
