// Ways of moving data about that need no copy, once they are put differently.
#include <algorithm>

#include "graph/ops/concat.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/ops/transpose.h"
#include "passes/composer.h"
#include "passes/each.h"
#include "passes/views.h"

namespace tare::passes {
namespace {

// A window of a tensor.
struct Piece {
  ValueId whole;
  Box box;
};

std::optional<Piece> as_piece(const Editor& editor, ValueId id) {
  const Node* node = editor.plain<ops::Slice>(id);
  if (node == nullptr) return {};
  Piece piece = {node->inputs[0], {}};
  for (const ops::Cut& cut : node->op->as<ops::Slice>()->axes) {
    if (cut.step != 1) return {};
    piece.box.push_back({cut.begin, cut.begin + cut.size});
  }
  return piece;
}

// The piece that two make, if the second goes on along `axis` where the first ends.
std::optional<Piece> joined_pieces(const Editor& editor, ValueId first, ValueId second, int axis) {
  std::optional<Piece> a = as_piece(editor, first);
  std::optional<Piece> b = as_piece(editor, second);
  if (!a || !b || a->whole != b->whole || a->box[axis].end != b->box[axis].begin) return {};
  a->box[axis].end = b->box[axis].end;
  b->box[axis].begin = a->box[axis].begin;
  return a->box == b->box ? a : std::nullopt;
}

ValueId add_piece(Editor& editor, const Piece& piece) {
  if (piece.box == whole(editor[piece.whole].shape)) return piece.whole;
  return editor.add({ops::slice_of(piece.box), {piece.whole}});
}

// What was split is joined again, as in YOLO's blocks. Whole, it can be written in its place.
Replacement rejoin(Editor& editor, const Node& node, int axis) {
  Node shorter = node;
  shorter.inputs.clear();
  for (const ValueId id : node.inputs) {
    const auto both = shorter.inputs.empty()
                          ? std::nullopt
                          : joined_pieces(editor, shorter.inputs.back(), id, axis);
    if (both) shorter.inputs.pop_back();
    shorter.inputs.push_back(both ? add_piece(editor, *both) : id);
  }
  if (shorter.inputs.size() == node.inputs.size()) return {};
  return editor.add(shorter, editor[node.outputs[0]].type);
}

// Rotary embeddings exchange two halves and negate one. That is a view, times two signs.
Replacement rotate_halves(Editor& editor, const Node& node, int axis) {
  const Node* negation = editor.producer(node.inputs[0]);
  if (node.inputs.size() != 2 || negation == nullptr || negation->operands.size() != 1 ||
      negation->op->as<ops::Elementwise>() == nullptr || negation->epilogue.terms.size() != 2 ||
      negation->epilogue.terms[1].fn != Fn::kNeg ||
      wide(editor[node.outputs[0]].type) != DataType::kFloat32) {
    return {};
  }
  const TensorType output = editor[node.outputs[0]];
  Shape halves = editor.shape(node.inputs[1]);
  const auto both = joined_pieces(editor, node.inputs[1], negation->operands[0], axis);
  if (!both || halves != editor.shape(negation->operands[0]) ||
      halves != editor.shape(node.inputs[0]) || halves.size() >= kMaxRank) {
    return {};
  }
  halves.insert(halves.begin() + axis, 2);
  ops::SliceAttributes exchange;
  for (const Dim& extent : halves) exchange.axes.push_back({0, extent});
  exchange.axes[axis] = {1, 2, -1};
  const ValueId x = reshaped(editor, add_piece(editor, *both), halves);
  Dims pair(halves.size(), 1);
  pair[axis] = 2;
  const ValueId signs =
      editor.add_constant(Constant::of(Array::of(pair, std::vector{-1.0F, 1.0F})), "signs");
  const ValueId exchanged = editor.add({make_op<ops::Slice>(exchange), {x}});
  Composer composer(editor);
  const int value = composer.operand(exchanged);
  const int product = composer.apply(Fn::kMul, value, composer.operand(signs));
  const Node signed_halves =
      composer.finish(make_op<ops::Elementwise>({halves}), {}, product).value();
  return reshaped(editor, editor.add(signed_halves, output.type), output.shape);
}

bool only_splits(const Shape& from, const Shape& to) {
  const std::vector<ops::AxisGroup> groups = ops::match_axes(from, to);
  return to.size() > from.size() && std::all_of(groups.begin(), groups.end(),
                                                [](const auto& g) { return g.from.size() == 1; });
}

// The input of a reshape that merges axes which a transpose has just brought together.
Replacement before_interleaving(const Editor& editor, ValueId id) {
  const Node* merge = editor.plain<ops::Reshape>(id);
  const Node* turn = merge != nullptr ? editor.plain<ops::Transpose>(merge->inputs[0]) : nullptr;
  if (turn == nullptr || !editor.has_one_reader(id)) return {};
  const std::vector<int>& order = turn->op->as<ops::Transpose>()->order;
  for (const ops::AxisGroup& group :
       ops::match_axes(editor[merge->inputs[0]].shape, editor[id].shape)) {
    for (size_t i = 1; i < group.from.size(); ++i) {
      if (order[group.from[i]] != order[group.from[i - 1]] + 1) return merge->inputs[0];
    }
  }
  return {};
}

// An elementwise node or a norm of the last axis, on a shape whose axes are parts of its own.
Replacement on_parts(Editor& editor, const Node& node, const Shape& parts) {
  const TensorType output = editor[node.outputs[0]];
  const auto* norm = node.op->as<ops::Normalize>();
  const bool suits = norm != nullptr ? norm->axes == std::vector{output.rank() - 1} &&
                                           parts.back() == output.shape.back()
                                     : node.op->as<ops::Elementwise>() != nullptr;
  const std::vector<Term>& terms = node.epilogue.terms;
  if (!suits || !only_splits(output.shape, parts) ||
      std::any_of(terms.begin(), terms.end(), [](const Term& t) { return t.fn == Fn::kIndex; })) {
    return {};
  }
  Node finer = {make_op<ops::Elementwise>({parts}), {}, node.epilogue};
  if (norm != nullptr) {
    finer.op = make_op<ops::Normalize>(
        {{static_cast<int>(parts.size()) - 1}, norm->epsilon, norm->centred});
    finer.inputs = {reshaped(editor, node.inputs[0], parts)};
  }
  for (const ValueId id : node.operands) {
    finer.operands.push_back(
        reshaped(editor, id, reshaped_operand(editor.shape(id), output.shape, parts).value()));
  }
  finer.sources = node.sources;
  return editor.add(std::move(finer), output.type);
}

// Windows are put together again by the layer that reads them.
Replacement read_interleaved(Editor& editor, const Node& node) {
  for (const ValueId id : node.operands) {
    const Replacement parts = before_interleaving(editor, id);
    if (!parts || editor[id].shape != editor[node.outputs[0]].shape) continue;
    if (const Replacement finer = on_parts(editor, node, editor.shape(*parts))) {
      return reshaped(editor, *finer, editor.shape(node.outputs[0]));
    }
  }
  return {};
}

// And are taken apart by the layer that writes them.
Replacement write_interleaved(Editor& editor, const Node& node) {
  const Replacement turned = before_interleaving(editor, node.outputs[0]);
  if (!turned || !editor.has_one_reader(*turned)) return {};
  const Node& turn = *editor.producer(*turned);
  const Node* split = editor.plain<ops::Reshape>(turn.inputs[0]);
  if (split == nullptr || !editor.has_one_reader(turn.inputs[0]) ||
      !editor.has_one_reader(split->inputs[0]))
    return {};
  const Node* writer = editor.producer(split->inputs[0]);
  const Replacement finer =
      writer != nullptr ? on_parts(editor, *writer, editor.shape(turn.inputs[0])) : std::nullopt;
  if (!finer) return {};
  return editor.add({node.op, {editor.add({turn.op, {*finer}})}});
}

}  // namespace

void simplify_concats(Graph& graph) {
  Editor::sweep(graph, [](Editor& editor, const Node& node) -> Replacement {
    const auto* concat = node.op->as<ops::Concat>();
    if (concat == nullptr || !node.epilogue.empty()) return {};
    const Replacement rotated = rotate_halves(editor, node, concat->axis);
    return rotated ? rotated : rejoin(editor, node, concat->axis);
  });
}

void fuse_interleaving(Graph& graph) {
  Editor::sweep(graph, [](Editor& editor, const Node& node) {
    return node.op->is_view() ? write_interleaved(editor, node) : read_interleaved(editor, node);
  });
}

}  // namespace tare::passes
