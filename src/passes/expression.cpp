#include "passes/expression.h"

#include <algorithm>
#include <cmath>

#include "graph/ops/elementwise.h"

namespace tare::passes {
namespace {

// Patterns are computed in float32, and pass over casts.
bool is_plain(const Formula& formula) {
  return std::none_of(formula.terms.begin(), formula.terms.end(), [](const Term& term) {
    return term.type == DataType::kFloat64 || term.type == DataType::kFloat8;
  });
}

}  // namespace

bool is_near(double a, double b) { return std::abs(a - b) <= 2e-4 * std::abs(b); }

Expression::Expression(const Editor& editor, ValueId owner, int term)
    : editor_(&editor), owner_(owner) {
  constexpr int kMostSkipped = 16;
  for (int skipped = 0;; ++skipped) {
    const Node* node = editor.producer(owner_);
    const bool opens = node != nullptr && node->op->as<ops::Elementwise>() != nullptr &&
                       is_float(editor[owner_].type) && is_plain(node->epilogue) &&
                       skipped < kMostSkipped;
    term_ = nullptr;
    if (term < 0 && !opens) return;
    const std::vector<Term>& terms = node->epilogue.terms;
    term_ = term < 0 ? &terms.back() : &terms[term];
    if (term_->fn == Fn::kOperand) {
      owner_ = node->operands[term_->index];
      term = -1;
    } else if (term_->fn == Fn::kCast && is_float(term_->type) && is_float(terms[term_->a].type)) {
      term = term_->a;
    } else {
      return;
    }
  }
}

std::vector<std::pair<Expression, Expression>> Expression::both_ways(Fn wanted) const {
  if (fn() != wanted) return {};
  return {{a(), b()}, {b(), a()}};
}

std::optional<float> Expression::number() const {
  if (fn() == Fn::kConstant && is_float(term_->type)) return term_->real;
  const ConstantPtr& constant = (*editor_)[owner_].constant;
  if (!constant || !is_float(constant->type()) || element_count(constant->dims()) != 1) return {};
  return constant->read().converted(DataType::kFloat32).as<float>()[0];
}

bool Expression::is_near(double wanted) const {
  const std::optional<float> found = number();
  return found && passes::is_near(*found, wanted);
}

std::optional<ValueId> Expression::value() const {
  if (term_ != nullptr && term_ != &editor_->producer(owner_)->epilogue.terms.back()) return {};
  return owner_;
}

Product::Product(const Expression& expression, const std::optional<Expression>& whole) {
  constexpr int kDepth = 4;
  multiply(expression, 1, whole, kDepth);
}

void Product::multiply(const Expression& by, double power, const std::optional<Expression>& whole,
                       int depth) {
  const Fn fn = by == whole || depth == 0 ? Fn::kOperand : by.fn();
  if (const std::optional<float> number = by.number()) {
    coefficient *= std::pow(*number, power);
  } else if (fn == Fn::kMul || fn == Fn::kDiv) {
    multiply(by.a(), power, whole, depth - 1);
    multiply(by.b(), fn == Fn::kMul ? power : -power, whole, depth - 1);
  } else if (fn == Fn::kSqrt) {
    factors.push_back({by.a(), power / 2});
  } else if (fn == Fn::kPow && by.b().number()) {
    factors.push_back({by.a(), power * by.b().number().value()});
  } else {
    factors.push_back({by, power});
  }
}

bool Product::take(const Expression& base, double power) {
  const auto found = std::find_if(factors.begin(), factors.end(), [&](const Factor& factor) {
    return factor.base == base && factor.power == power;
  });
  if (found == factors.end()) return false;
  factors.erase(found);
  return true;
}

}  // namespace tare::passes
