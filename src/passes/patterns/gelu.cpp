// x * (1 + erf(x / sqrt(2))) / 2, in any order.
#include <numbers>

#include "graph/ops/elementwise.h"
#include "passes/composer.h"
#include "passes/each.h"
#include "passes/expression.h"

namespace tare::passes {
namespace {

// The x of 1 + erf(x / sqrt(2)).
std::optional<Expression> argument_of(const Expression& sum) {
  for (const auto& [erf, one] : sum.both_ways(Fn::kAdd)) {
    if (erf.fn() != Fn::kErf || !one.is_near(1)) continue;
    const Expression scaled = erf.a();
    if (scaled.fn() == Fn::kDiv && scaled.b().is_near(std::numbers::sqrt2)) return scaled.a();
    for (const auto& [x, factor] : scaled.both_ways(Fn::kMul)) {
      if (factor.is_near(1 / std::numbers::sqrt2)) return x;
    }
  }
  return {};
}

Replacement gelu(Editor& editor, const Node& node) {
  if (node.op->as<ops::Elementwise>() == nullptr) return {};
  const Expression root(editor, node.outputs[0]);
  for (const Product::Factor& factor : Product(root).factors) {
    const std::optional<Expression> x = argument_of(factor.base);
    if (!x || !x->value()) continue;
    Product product(root, x);
    if (!product.take(*x, 1) || !product.take(factor.base, 1) || !product.factors.empty() ||
        !is_near(product.coefficient, 0.5)) {
      continue;
    }
    Composer composer(editor);
    const int value = composer.apply(Fn::kGelu, composer.operand(x->owner()));
    return editor.add(composer.finish(node.op, {}, value).value());
  }
  return {};
}

}  // namespace

void recognise_gelu(Graph& graph) { Editor::sweep(graph, gelu); }

}  // namespace tare::passes
