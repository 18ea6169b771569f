// Layer, instance and RMS norms. With d = x - mean(x), or x itself, and r = (mean(d^2) + e)^-1/2:
// PyTorch writes d * r, and TensorFlow x * (r * scale) + (shift - mean(x) * (r * scale)).
#include "graph/ops/elementwise.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reduce.h"
#include "passes/composer.h"
#include "passes/each.h"
#include "passes/expression.h"

namespace tare::passes {
namespace {

struct Moments {
  ops::NormalizeAttributes norm;
  Expression variance;  // with epsilon added
  Expression d;
  Expression x;
};

const ops::Reduce* mean_in(const Node* node) {
  const auto* reduce = node != nullptr ? node->op->as<ops::Reduce>() : nullptr;
  return reduce != nullptr && reduce->kind == ops::Reduce::Kind::kMean ? reduce : nullptr;
}

std::optional<Moments> moments_of(const Editor& editor, const Expression& variance) {
  for (const auto& [squares, epsilon] : variance.both_ways(Fn::kAdd)) {
    const Node* node = squares.plain<ops::Reduce>();
    if (mean_in(node) == nullptr || !epsilon.number()) continue;
    const Expression square(editor, node->inputs[0]);
    if (square.fn() == Fn::kMul ? square.a() != square.b()
                                : square.fn() != Fn::kPow || square.b().number() != 2)
      continue;
    const Expression d = square.a();
    Moments found{{mean_in(node)->axes, epsilon.number().value(), false}, variance, d, d};
    const Node* mean = d.fn() == Fn::kSub ? d.b().plain<ops::Reduce>() : nullptr;
    if (mean_in(mean) != nullptr && mean_in(mean)->axes == found.norm.axes &&
        Expression(editor, mean->inputs[0]) == d.a()) {
      found.x = d.a();
      found.norm.centred = true;
    }
    if (found.x.value() && editor[found.x.owner()].shape == editor[node->inputs[0]].shape)
      return found;
  }
  return {};
}

std::optional<Moments> moments_in(const Editor& editor, const Expression& product) {
  for (const Product::Factor& factor : Product(product).factors) {
    if (factor.power != -0.5) continue;
    if (auto moments = moments_of(editor, factor.base)) return moments;
  }
  return {};
}

// What `product` multiplies by besides `base` and r, if that is only constants.
std::optional<std::pair<double, std::vector<ValueId>>> scales_in(const Editor& editor,
                                                                 const Expression& product,
                                                                 const Expression& base,
                                                                 const Moments& moments) {
  Product rest(product, base);
  if (!rest.take(base, 1) || !rest.take(moments.variance, -0.5)) return {};
  std::vector<ValueId> scales;
  for (const auto& [scale, power] : rest.factors) {
    if (power != 1 || !editor[scale.owner()].constant) return {};
    scales.push_back(scale.owner());
  }
  return std::pair{rest.coefficient, scales};
}

// Adds the norm if `product` is `base` times r and constants.
Replacement add_norm(Editor& editor, const Node& node, const Moments& moments,
                     const Expression& product, const Expression& base,
                     const std::optional<Expression>& shift) {
  const auto scales = scales_in(editor, product, base, moments);
  if (!scales || editor[moments.x.owner()].shape != editor[node.outputs[0]].shape) return {};
  Composer composer(editor);
  int value = composer.result();
  value = composer.apply(Fn::kMul, value, composer.real(static_cast<float>(scales->first)));
  for (const ValueId scale : scales->second)
    value = composer.apply(Fn::kMul, value, composer.operand(scale));
  if (shift) {
    const std::optional<float> number = shift->number();
    value = composer.apply(Fn::kAdd, value,
                           number ? composer.real(*number) : composer.operand(shift->owner()));
  }
  const auto norm =
      composer.finish(make_op<ops::Normalize>(moments.norm), {moments.x.owner()}, value);
  return norm ? Replacement(editor.add(*norm)) : std::nullopt;
}

Replacement norm(Editor& editor, const Node& node) {
  if (node.op->as<ops::Elementwise>() == nullptr) return {};
  const Expression root(editor, node.outputs[0]);
  if (const auto moments = moments_in(editor, root)) {
    return add_norm(editor, node, *moments, root, moments->d, {});
  }
  for (const auto& [scaled, offset] : root.both_ways(Fn::kAdd)) {
    if (offset.fn() != Fn::kSub || !(offset.a().number() || offset.a().value())) continue;
    const auto moments = moments_in(editor, scaled);
    if (moments && moments->norm.centred &&
        scales_in(editor, scaled, moments->x, *moments) ==
            scales_in(editor, offset.b(), moments->d.b(), *moments)) {
      return add_norm(editor, node, *moments, scaled, moments->x, offset.a());
    }
  }
  return {};
}

}  // namespace

void recognise_norms(Graph& graph) { Editor::sweep(graph, norm); }

}  // namespace tare::passes
