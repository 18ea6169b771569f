#include <algorithm>

#include "graph/ops/matmul.h"
#include "passes/each.h"
#include "passes/views.h"

namespace tare::passes {
namespace {

Replacement flatten(Editor& editor, const Node& node) {
  if (editor.plain<ops::MatMul>(node.outputs[0]) == nullptr) return {};
  const Value weights = editor[node.inputs[1]];
  const Shape& b = weights.shape;
  const auto is_one = [](const Dim& extent) { return extent == 1; };
  if (!weights.constant || b.size() == 2 || !std::all_of(b.begin(), b.end() - 2, is_one)) return {};
  const TensorType output = editor[node.outputs[0]];
  const Dim rows = element_count(Shape(output.shape.begin(), output.shape.end() - 1));
  const ValueId left = reshaped(editor, node.inputs[0], {rows, b[b.size() - 2]});
  const ValueId right = reshaped(editor, node.inputs[1], {b[b.size() - 2], b.back()});
  editor.name(right, weights.name);
  return reshaped(editor, editor.add({node.op, {left, right}}, output.type), output.shape);
}

}  // namespace

void flatten_products(Graph& graph) { Editor::sweep(graph, flatten); }

}  // namespace tare::passes
