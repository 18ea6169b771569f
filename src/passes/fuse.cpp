// A fused node takes the place of the elementwise one, so all of its operands exist by then.
#include <algorithm>
#include <cmath>

#include "graph/ops/concat.h"
#include "graph/ops/custom.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/quantise.h"
#include "graph/ops/reshape.h"
#include "graph/ops/transpose.h"
#include "passes/composer.h"
#include "passes/each.h"
#include "passes/views.h"

namespace tare::passes {
namespace {

bool is_elementwise(const Node& node) { return node.op->as<ops::Elementwise>() != nullptr; }

bool uses_positions(const Node& node) {
  const std::vector<Term>& terms = node.epilogue.terms;
  return std::any_of(terms.begin(), terms.end(), [](const Term& t) { return t.fn == Fn::kIndex; });
}

// The producer of `id`, if the one reader of that may be added to its epilogue.
const Node* host_of(const Editor& editor, ValueId id) {
  const Node* node = editor.producer(id);
  const bool can = node != nullptr && editor.has_one_reader(id) && node->outputs.size() == 1 &&
                   !node->op->is_view() && node->op->as<ops::Concat>() == nullptr &&
                   node->op->as<ops::Quantise>() == nullptr &&
                   node->op->as<ops::Dequantise>() == nullptr &&
                   node->op->as<ops::Custom>() == nullptr && !node->op->is_control();
  return can ? node : nullptr;
}

// `node` with the formula that gives operand `id` in place of that operand.
Replacement inline_operand(Editor& editor, const Node& node, ValueId id) {
  const Node* inner = host_of(editor, id);
  if (inner == nullptr || !is_elementwise(*inner)) return {};
  // What is broadcast would be computed over and over, which only the simplest is worth.
  const Shape shape = editor.shape(id);
  if (shape != editor.shape(node.outputs[0]) && !inner->operands.empty()) return {};
  Composer composer(editor);
  const int value = composer.epilogue_of(*inner, [&](int, const Term& term) -> std::optional<int> {
    if (term.fn == Fn::kIndex && shape[term.index] == 1) return composer.integer(term.integer);
    return {};
  });
  const int last = composer.epilogue_of(node, [&](int, const Term& term) -> std::optional<int> {
    if (term.fn != Fn::kOperand || node.operands[term.index] != id) return {};
    return composer.stored(value, editor[id].type);
  });
  const std::optional<Node> merged = composer.finish(node.op, {}, last);
  return merged ? Replacement(editor.add(*merged)) : std::nullopt;
}

// Whether an operand of this shape can be seen as the chain's source is.
bool can_undo(const Editor& editor, const ViewChain& chain, Shape operand) {
  for (const Node* view : chain.views) {
    if (const auto* transpose = view->op->as<ops::Transpose>()) {
      operand = ops::permuted(operand, ops::inverse(transpose->order));
      continue;
    }
    if (view->op->as<ops::Reshape>() == nullptr) return false;
    const auto before =
        reshaped_operand(operand, editor.shape(view->outputs[0]), editor.shape(view->inputs[0]));
    if (!before) return false;
    operand = *before;
  }
  return true;
}

ValueId undo(Editor& editor, const ViewChain& chain, ValueId operand) {
  for (const Node* view : chain.views) {
    if (const auto* transpose = view->op->as<ops::Transpose>()) {
      operand = transposed(editor, operand, ops::inverse(transpose->order));
    } else {
      const auto shape = reshaped_operand(editor.shape(operand), editor.shape(view->outputs[0]),
                                          editor.shape(view->inputs[0]));
      operand = reshaped(editor, operand, shape.value());
    }
  }
  return operand;
}

bool can_cross(const Editor& editor, const Node& node, ValueId id, const ViewChain& chain) {
  if (chain.views.empty()) return true;
  const auto is_reshape = [](const Node* view) { return view->op->as<ops::Reshape>() != nullptr; };
  const size_t reshapes = std::count_if(chain.views.begin(), chain.views.end(), is_reshape);
  // Undoing both kinds of view could cost a copy of the operand, unless it is a constant.
  const bool mixed = reshapes > 0 && reshapes < chain.views.size();
  return !uses_positions(node) &&
         std::all_of(node.operands.begin(), node.operands.end(), [&](ValueId other) {
           return (other == id || !mixed || editor[other].constant) &&
                  can_undo(editor, chain, editor.shape(other));
         });
}

// The producer of operand `id`, maybe behind views, with `node` added to its epilogue.
Replacement join_producer(Editor& editor, const Node& node, ValueId id) {
  const ViewChain chain = views_behind(editor, id);
  const Node* host = host_of(editor, chain.source);
  const TensorType output = editor[node.outputs[0]];
  if (host == nullptr || editor[id].shape != output.shape || !can_cross(editor, node, id, chain))
    return {};
  const auto compose = [&](const auto& operand_for) {
    Composer composer(editor);
    const int value = composer.stored(composer.epilogue_of(*host), editor[id].type);
    const int last = composer.epilogue_of(node, [&](int, const Term& term) -> std::optional<int> {
      if (term.fn != Fn::kOperand) return {};
      const ValueId other = node.operands[term.index];
      return other == id ? value : composer.operand(operand_for(other));
    });
    return composer.finish(host->op, host->inputs, last);
  };
  if (!compose([](ValueId other) { return other; })) return {};  // before any view is added
  const auto fused = compose([&](ValueId other) {
    const ValueId undone = undo(editor, chain, other);
    if (editor[undone].constant) editor.name(undone, editor[other].name);
    return undone;
  });
  if (!fused) return {};
  return replay(editor, chain, editor.add(*fused, output.type));
}

// A function of a Concat alone, added to the epilogue of each part's producer.
Replacement join_parts(Editor& editor, const Node& node) {
  if (node.operands.size() != 1 || uses_positions(node)) return {};
  const ValueId id = node.operands[0];
  const Node* concat = editor.plain<ops::Concat>(id);
  const TensorType output = editor[node.outputs[0]];
  if (concat == nullptr || !editor.has_one_reader(id) || editor[id].shape != output.shape)
    return {};
  std::vector<Node> parts;
  for (const ValueId part : concat->inputs) {
    const Node* host = host_of(editor, part);
    if (host == nullptr || std::count(concat->inputs.begin(), concat->inputs.end(), part) > 1) {
      return {};
    }
    Composer composer(editor);
    const int value = composer.stored(composer.epilogue_of(*host), editor[part].type);
    const int last = composer.epilogue_of(node, [&](int, const Term& term) {
      return term.fn == Fn::kOperand ? std::optional(value) : std::nullopt;
    });
    std::optional<Node> fused = composer.finish(host->op, host->inputs, last);
    if (!fused) return {};
    fused->sources = host->sources;
    fused->sources.insert(fused->sources.end(), node.sources.begin(), node.sources.end());
    parts.push_back(*std::move(fused));
  }
  Node joined = {.op = concat->op, .sources = concat->sources};
  for (Node& part : parts) joined.inputs.push_back(editor.add(std::move(part), output.type));
  return editor.add(std::move(joined));
}

// Equal, also where both have a NaN.
bool are_alike(Formula a, Formula b) {
  for (Formula* formula : {&a, &b}) {
    for (Term& term : formula->terms) term.real = std::isnan(term.real) ? 0 : term.real;
  }
  return a == b;
}

// The node in the form that merging would have left it in.
Replacement tidied(Editor& editor, const Node& node) {
  Composer composer(editor);
  const std::optional<Node> tidy = composer.finish(node.op, {}, composer.epilogue_of(node));
  return tidy && !are_alike(tidy->epilogue, node.epilogue) ? Replacement(editor.add(*tidy))
                                                           : std::nullopt;
}

Replacement fuse(Editor& editor, const Node& node) {
  if (!is_elementwise(node)) return {};
  for (const ValueId id : node.operands) {
    if (const Replacement merged = inline_operand(editor, node, id)) return merged;
  }
  // The latest producer first, as that one need not wait for the other operands.
  std::vector<ValueId> operands = node.operands;
  std::sort(operands.begin(), operands.end(), [&](ValueId a, ValueId b) {
    return editor.position(views_behind(editor, a).source) >
           editor.position(views_behind(editor, b).source);
  });
  for (const ValueId id : operands) {
    if (const Replacement fused = join_producer(editor, node, id)) return fused;
  }
  if (const Replacement joined = join_parts(editor, node)) return joined;
  return tidied(editor, node);
}

}  // namespace

void fuse_elementwise(Graph& graph) { Editor::sweep(graph, fuse); }

}  // namespace tare::passes
