#include "passes/views.h"

#include <algorithm>

#include "graph/ops/concat.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/pad.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/ops/transpose.h"
#include "passes/each.h"

namespace tare::passes {
namespace {

const std::vector<int>& order_of(const Node& node) { return node.op->as<ops::Transpose>()->order; }

std::vector<int> without_ones(std::vector<int> order, const Shape& shape) {
  std::erase_if(order, [&](int axis) { return shape[axis] == 1; });
  return order;
}

// The transpose before a reshape that does what `order` does after it, if it moves whole groups.
std::optional<std::vector<int>> order_before(const Shape& from, const Shape& to,
                                             const std::vector<int>& order) {
  const std::vector<ops::AxisGroup> groups = ops::match_axes(from, to);
  const std::vector<int> moved = without_ones(order, to);
  std::vector<int> result;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (from[axis] == 1) result.push_back(axis);
  }
  for (auto next = moved.begin(); next != moved.end();) {
    const auto group = std::find_if(groups.begin(), groups.end(), [&](const ops::AxisGroup& g) {
      return !g.to.empty() &&
             std::mismatch(g.to.begin(), g.to.end(), next, moved.end()).first == g.to.end();
    });
    if (group == groups.end()) return std::nullopt;
    result.insert(result.end(), group->from.begin(), group->from.end());
    next += std::ssize(group->to);
  }
  return result.size() == from.size() ? std::optional(result) : std::nullopt;
}

// A reshape that only splits axes, done before `transpose`. There it may undo a merging of axes
// that would have needed a copy, as of the batch and the heads in PyTorch's attention.
Replacement split_first(Editor& editor, const Node& transpose, const Shape& shape) {
  const std::vector<int>& order = order_of(transpose);
  std::vector<std::vector<int>> parts(order.size());  // of each axis before the transpose
  for (const ops::AxisGroup& group : ops::match_axes(editor.shape(transpose.outputs[0]), shape)) {
    if (group.from.size() != 1) return {};
    parts[order[group.from[0]]] = group.to;
  }
  Shape split;
  std::vector<int> after(shape.size());
  for (const std::vector<int>& axes : parts) {
    for (const int axis : axes) {
      after[axis] = static_cast<int>(split.size());
      split.push_back(shape[axis]);
    }
  }
  if (split.size() != shape.size() || split.size() <= order.size()) return {};
  return transposed(editor, reshaped(editor, transpose.inputs[0], split), after);
}

Replacement simpler_reshape(Editor& editor, ValueId x, const Shape& shape) {
  if (editor[x].shape == shape) return x;
  const Node* inner = editor.plain<ops::Reshape>(x);
  if (inner != nullptr) return reshaped(editor, inner->inputs[0], shape);
  inner = editor.plain<ops::Transpose>(x);
  if (inner == nullptr || editor.plain<ops::Reshape>(inner->inputs[0]) == nullptr) return {};
  return split_first(editor, *inner, shape);
}

Replacement simpler_transpose(Editor& editor, ValueId x, const std::vector<int>& order) {
  const Shape shape = editor.shape(x);
  if (const Node* inner = editor.plain<ops::Transpose>(x)) {
    return transposed(editor, inner->inputs[0], ops::permuted(order_of(*inner), order));
  }
  const std::vector<int> moved = without_ones(order, shape);
  if (std::is_sorted(moved.begin(), moved.end())) {
    return reshaped(editor, x, ops::permuted(shape, order));
  }
  const Node* inner = editor.plain<ops::Reshape>(x);
  if (inner == nullptr || editor.plain<ops::Transpose>(inner->inputs[0]) == nullptr) return {};
  const auto before = order_before(editor.shape(inner->inputs[0]), shape, order);
  if (!before) return {};
  return reshaped(editor, transposed(editor, inner->inputs[0], *before),
                  ops::permuted(shape, order));
}

// What the node merely passes on, if it does nothing else.
Replacement passed_on(const Editor& editor, const Node& node) {
  const Value& output = editor[node.outputs[0]];
  const auto is_same = [&](ValueId id) {
    return editor[id].shape == output.shape && editor[id].type == output.type;
  };
  if (node.op->as<ops::Elementwise>() != nullptr) {
    const std::vector<Term>& terms = node.epilogue.terms;
    const Term* term = &terms.back();
    if (term->fn == Fn::kCast && term->type == output.type) term = &terms[term->a];
    if (term->fn != Fn::kOperand || !is_same(node.operands[term->index])) return {};
    return node.operands[term->index];
  }
  const auto* slice = node.op->as<ops::Slice>();
  const bool copies = slice != nullptr
                          ? slice->signature() == ops::slice_of(whole(output.shape))->signature()
                          : node.op->as<ops::Concat>() || node.op->as<ops::Pad>();
  const auto same = std::find_if(node.inputs.begin(), node.inputs.end(), is_same);
  if (!copies || !node.epilogue.empty() || same == node.inputs.end()) return {};
  return *same;
}

}  // namespace

ValueId reshaped(Editor& editor, ValueId x, const Shape& shape) {
  if (const Replacement simpler = simpler_reshape(editor, x, shape)) return *simpler;
  return editor.add({make_op<ops::Reshape>({shape}), {x}});
}

ValueId transposed(Editor& editor, ValueId x, const std::vector<int>& order) {
  if (const Replacement simpler = simpler_transpose(editor, x, order)) return *simpler;
  return editor.add({make_op<ops::Transpose>({order}), {x}});
}

ViewChain views_behind(const Editor& editor, ValueId value) {
  constexpr size_t kLongest = 8;
  ViewChain chain{{}, value};
  while (chain.views.size() < kLongest && editor.has_one_reader(chain.source)) {
    const Node* node = editor.producer(chain.source);
    if (node == nullptr || !node->op->is_view()) break;
    chain.views.push_back(node);
    chain.source = node->inputs[0];
  }
  return chain;
}

ValueId replay(Editor& editor, const ViewChain& chain, ValueId source) {
  for (auto view = chain.views.rbegin(); view != chain.views.rend(); ++view) {
    source = editor.add({.op = (*view)->op, .inputs = {source}, .sources = (*view)->sources});
  }
  return source;
}

std::optional<Shape> reshaped_operand(const Shape& operand, const Shape& from, const Shape& to) {
  Shape result(to.size(), 1);
  for (const ops::AxisGroup& group : ops::match_axes(from, to)) {
    const size_t ones = std::count_if(group.from.begin(), group.from.end(),
                                      [&](int axis) { return operand[axis] == 1; });
    if (ones == group.from.size()) continue;
    if (ones > 0) return std::nullopt;
    for (const int axis : group.to) result[axis] = to[axis];
  }
  return result;
}

void simplify_views(Graph& graph) {
  Editor::sweep(graph, [](Editor& editor, const Node& node) {
    if (const auto* reshape = node.op->as<ops::Reshape>()) {
      return simpler_reshape(editor, node.inputs[0], reshape->shape);
    }
    if (node.op->as<ops::Transpose>() != nullptr) {
      return simpler_transpose(editor, node.inputs[0], order_of(node));
    }
    return passed_on(editor, node);
  });
}

}  // namespace tare::passes
