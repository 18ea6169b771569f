// softmax(q k^T) v, with scales on the queries, the keys or the scores, masks that are added or
// filled in, heads folded into the batch, and the guard that turns rows of NaN into zeros.
#include "graph/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "graph/ops/elementwise.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/ops/softmax.h"
#include "graph/ops/transpose.h"
#include "passes/composer.h"
#include "passes/each.h"
#include "passes/expression.h"
#include "passes/views.h"

namespace tare::passes {
namespace {

// Adding this to a score swallows it, so filling and adding are the same.
constexpr float kLargestFill = -1e9F;

struct Mask {
  ValueId value;
  Shape frame;   // of the scores where it is applied
  float factor;  // of an added mask; otherwise what is filled in
  std::optional<bool> fills_where = {};
};

struct Scores {
  const Node* product = nullptr;
  float scale = 1;
  std::vector<Mask> masks = {};
};

// The input of a Reshape that changes only batch axes.
std::optional<ValueId> before_rebatching(const Editor& editor, ValueId id) {
  const Node* node = editor.plain<ops::Reshape>(id);
  if (node == nullptr) return {};
  const Shape& from = editor[node->inputs[0]].shape;
  const Shape& to = editor[id].shape;
  if (from.size() < 2 || to.size() < 2 || !std::equal(to.end() - 2, to.end(), from.end() - 2))
    return {};
  return node->inputs[0];
}

// The x and the number of x * number or x / number.
std::optional<std::pair<Expression, float>> as_scaled(const Expression& e) {
  if (e.fn() == Fn::kDiv && e.b().number() > 0) return std::pair{e.a(), 1 / e.b().number().value()};
  for (const auto& [x, factor] : e.both_ways(Fn::kMul)) {
    if (factor.number() > 0) return std::pair{x, factor.number().value()};
  }
  return {};
}

std::optional<Scores> find_scores(const Editor& editor, const Expression& e, Scores found,
                                  int depth) {
  found.product = e.plain<ops::MatMul>();
  if (found.product != nullptr) return found;
  if (depth-- == 0) return {};
  if (const auto inner = before_rebatching(editor, e.owner())) {
    return find_scores(editor, {editor, *inner}, found, depth);
  }
  if (const auto scaled = as_scaled(e)) {
    found.scale *= scaled->second;
    return find_scores(editor, scaled->first, found, depth);
  }
  const auto with_mask = [&](const Expression& scores, const Expression& mask, float factor,
                             std::optional<bool> fills_where) -> std::optional<Scores> {
    if (!mask.value()) return {};
    Scores masked = found;
    masked.masks.push_back({mask.owner(), editor.shape(e.owner()), factor, fills_where});
    return find_scores(editor, scores, masked, depth);
  };
  for (const auto& [scores, mask] : e.both_ways(Fn::kAdd)) {
    if (auto result = with_mask(scores, mask, found.scale, {})) return result;
  }
  if (e.fn() != Fn::kSelect) return {};
  const bool where = e.b().number().has_value();
  const float fill = (where ? e.b() : e.c()).number().value_or(0) * found.scale;
  return fill <= kLargestFill ? with_mask(where ? e.c() : e.b(), e.a(), fill, where) : std::nullopt;
}

const Node* find_softmax(const Editor& editor, ValueId weights) {
  if (!editor.has_one_reader(weights)) return nullptr;
  Expression e(editor, weights);
  while (const auto inner = before_rebatching(editor, e.owner())) e = {editor, *inner};
  const bool guarded = e.fn() == Fn::kSelect && e.b().number() == 0;
  if (guarded) {
    const Node* test = editor.producer(e.a().owner());
    if (test == nullptr || test->operands.size() != 1 || test->epilogue.terms.size() != 2 ||
        test->epilogue.terms[1].fn != Fn::kIsNan ||
        Expression(editor, test->operands[0]) != e.c()) {
      return nullptr;
    }
    e = e.c();
  }
  const Node* node = e.plain<ops::Softmax>();
  if (node == nullptr || !(guarded || editor.has_one_reader(e.owner()))) return nullptr;
  const auto& softmax = *node->op->as<ops::Softmax>();
  return !softmax.log && softmax.axis == editor[e.owner()].rank() - 1 ? node : nullptr;
}

// Takes a scale out of the queries or keys, and multiplies `scale` by it.
ValueId unscaled(Editor& editor, ValueId id, float& scale) {
  const ViewChain chain = views_behind(editor, id);
  const auto scaled = as_scaled({editor, chain.source});
  if (!scaled || !scaled->first.value() ||
      editor[scaled->first.owner()].shape != editor[chain.source].shape)
    return id;
  scale *= scaled->second;
  return replay(editor, chain, scaled->first.owner());
}

// The scores' shape as [B, H, Q, S].
Shape four_axes(const Editor& editor, const Scores& scores) {
  Shape shape = editor.shape(scores.product->outputs[0]);
  const auto queries = before_rebatching(editor, scores.product->inputs[0]);
  if (shape.size() == 3 && queries && editor[*queries].rank() == 4 && scores.masks.empty()) {
    const Shape q = editor.shape(*queries);
    if (q[0] * q[1] == shape[0]) return {q[0], q[1], shape[1], shape[2]};
  }
  for (const Mask& mask : scores.masks) {
    if (mask.frame.size() > shape.size()) shape = mask.frame;
  }
  while (shape.size() < 4) shape.insert(shape.end() - 2, 1);
  for (; shape.size() > 4; shape.erase(shape.begin())) shape[1] *= shape[0];
  return shape;
}

// A side of `product`, broadcast to its batch, which is then made that of `four`.
ValueId as_heads(Editor& editor, ValueId id, const Node& product, const Shape& four) {
  const Shape own = editor.shape(id);
  const Shape full = editor.shape(product.outputs[0]);
  ops::SliceAttributes repeat;
  bool repeats = false;
  for (size_t i = 0; i < own.size(); ++i) {
    const bool spread = i + 2 < own.size() && own[i] == 1 && full[i] != 1;
    repeat.axes.push_back(spread ? ops::Cut{0, full[i], 0} : ops::Cut{0, own[i]});
    repeats |= spread;
  }
  if (repeats) id = editor.add({make_op<ops::Slice>(repeat), {id}});
  return reshaped(editor, id, {four[0], four[1], own[own.size() - 2], own.back()});
}

// A mask's shape on those four axes. One for each window of a picture repeats along the batch.
std::optional<Shape> mask_shape(const Editor& editor, const Mask& mask, const Shape& four) {
  const Shape& own = editor[mask.value].shape;
  if (auto shape = reshaped_operand(own, mask.frame, four)) return shape;
  const bool repeats = mask.frame.size() == 5 && own[0] == 1 && own[1].is_constant() &&
                       std::equal(four.begin() + 1, four.end(), mask.frame.begin() + 2);
  return repeats ? std::optional(Shape(own.begin() + 1, own.end())) : std::nullopt;
}

ValueId sum_of_masks(Editor& editor, const std::vector<Mask>& masks, const Shape& four) {
  Composer composer(editor);
  Shape shape(4, 1);
  int sum = -1;
  for (const Mask& mask : masks) {
    const Shape own = mask_shape(editor, mask, four).value();
    const ValueId value = reshaped(editor, mask.value, own);
    if (masks.size() == 1 && !mask.fills_where && mask.factor == 1) return value;
    for (int axis = 0; axis < 4; ++axis) {
      if (own[axis] != 1) shape[axis] = own[axis];
    }
    int term = composer.operand(value);
    const int factor = composer.real(mask.factor);
    const int zero = composer.real(0);
    term = !mask.fills_where ? composer.apply(Fn::kMul, term, factor)
                             : composer.apply(Fn::kSelect, term, *mask.fills_where ? factor : zero,
                                              *mask.fills_where ? zero : factor);
    sum = sum < 0 ? term : composer.apply(Fn::kAdd, sum, term);
  }
  return editor.add(composer.finish(make_op<ops::Elementwise>({shape}), {}, sum).value());
}

// Whether nothing on the way broadcasts the scores, and every mask can follow them to four axes.
bool fits(const Editor& editor, const Node& node, const Scores& scores, const Shape& four) {
  const ValueId product = scores.product->outputs[0];
  const Shape& output = editor[node.outputs[0]].shape;
  const Shape& weights = editor[node.inputs[0]].shape;
  Dim batch = 1;  // of the masks
  const auto follows = [&](const Mask& mask) {
    const std::optional<Shape> shape = mask_shape(editor, mask, four);
    if (shape && batch == 1) batch = shape->front();
    return shape && (shape->front() == 1 || shape->front() == batch);
  };
  return editor.has_one_reader(product) && is_float(editor[scores.product->inputs[1]].type) &&
         is_float(editor[node.inputs[1]].type) && std::isfinite(scores.scale) &&
         element_count(editor[product].shape) == element_count(weights) &&
         std::equal(output.begin(), output.end() - 1, weights.begin()) &&
         std::all_of(scores.masks.begin(), scores.masks.end(), follows);
}

// v w^T, as networks write it whose features come before their positions, is (w v^T)^T.
Replacement weights_first(Editor& editor, const Node& node) {
  const Node* turn = editor.plain<ops::Transpose>(node.inputs[1]);
  if (turn == nullptr || !editor.has_one_reader(node.inputs[1])) return {};
  std::vector<int> order(editor[node.inputs[0]].rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.back(), order[order.size() - 2]);
  if (turn->op->as<ops::Transpose>()->order != order || editor[node.inputs[0]].constant ||
      find_softmax(editor, turn->inputs[0]) == nullptr) {
    return {};
  }
  const ValueId values = transposed(editor, node.inputs[0], order);
  return transposed(editor,
                    editor.add({node.op, {turn->inputs[0], values}}, editor[node.outputs[0]].type),
                    order);
}

Replacement attention(Editor& editor, const Node& node) {
  if (editor.plain<ops::MatMul>(node.outputs[0]) == nullptr) return {};
  const Node* softmax = find_softmax(editor, node.inputs[0]);
  if (softmax == nullptr) return {};
  constexpr int kDepth = 7;
  std::optional<Scores> scores = find_scores(editor, {editor, softmax->inputs[0]}, {}, kDepth);
  if (!scores) return {};
  const Node& product = *scores->product;
  // Products with weights are layers of their own, whose tactics pack them.
  if (editor[product.inputs[1]].constant || editor[node.inputs[1]].constant) return {};
  const Shape four = four_axes(editor, *scores);
  if (!fits(editor, node, *scores, four)) return {};

  const ValueId q = unscaled(editor, product.inputs[0], scores->scale);
  const ValueId k = unscaled(editor, product.inputs[1], scores->scale);
  std::vector<ValueId> inputs = {
      as_heads(editor, q, product, four),
      transposed(editor, as_heads(editor, k, product, four), {0, 1, 3, 2}),
      as_heads(editor, node.inputs[1], node, four)};
  if (!scores->masks.empty()) inputs.push_back(sum_of_masks(editor, scores->masks, four));
  const TensorType output = editor[node.outputs[0]];
  const ValueId result =
      editor.add({make_op<ops::Attention>({scores->scale}), inputs}, output.type);
  return reshaped(editor, result, output.shape);
}

// The tensor of which `id` has each head several times in a row.
Replacement before_repeating(const Editor& editor, ValueId id) {
  const Node* merge = editor.plain<ops::Reshape>(id);
  const Node* repeat = merge != nullptr ? editor.plain<ops::Slice>(merge->inputs[0]) : nullptr;
  if (repeat == nullptr) return {};
  const Shape& once = editor[repeat->inputs[0]].shape;
  if (once.size() != 5 || once[2] != 1 || !once[1].is_constant()) return {};
  std::vector<ops::Cut> cuts = repeat->op->as<ops::Slice>()->axes;
  const Dim copies = std::exchange(cuts[2], {0, 1}).size;
  const bool only_repeats =
      make_op<ops::Slice>({cuts})->signature() == ops::slice_of(whole(once))->signature();
  if (!only_repeats || !copies.is_constant() || copies.constant() < 1 ||
      editor[id].shape != Shape{once[0], once[1] * copies, once[3], once[4]}) {
    return {};
  }
  return repeat->inputs[0];
}

Replacement share_heads(Editor& editor, const Node& node) {
  if (node.op->as<ops::Attention>() == nullptr) return {};
  const Replacement sources[] = {before_repeating(editor, node.inputs[1]),
                                 before_repeating(editor, node.inputs[2])};
  if (!sources[0] || !sources[1] || editor[*sources[0]].shape[1] != editor[*sources[1]].shape[1]) {
    return {};
  }
  Node shared = node;
  for (const int i : {0, 1}) {
    Shape shape = editor.shape(*sources[i]);
    shape.erase(shape.begin() + 2);
    shared.inputs[1 + i] = reshaped(editor, *sources[i], shape);
  }
  return editor.add(shared, editor[node.outputs[0]].type);
}

}  // namespace

void recognise_attention(Graph& graph) {
  Editor::sweep(graph, [](Editor& editor, const Node& node) {
    return editor.plain<ops::MatMul>(node.outputs[0]) ? weights_first(editor, node) : std::nullopt;
  });
  Editor::sweep(graph, attention);
  Editor::sweep(graph, share_heads);
}

}  // namespace tare::passes
