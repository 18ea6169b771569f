#include "plan/search/decompose.h"

#include <algorithm>
#include <limits>

#include "graph/ops/attention.h"
#include "graph/ops/concat.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/normalize.h"
#include "graph/ops/pad.h"
#include "graph/ops/reduce.h"
#include "graph/ops/slice.h"
#include "graph/ops/softmax.h"
#include "graph/ops/transpose.h"
#include "passes/composer.h"
#include "passes/moments.h"
#include "passes/views.h"
#include "plan/lower/fetch_rows.h"
#include "plan/lower/formats.h"

namespace tare::plan {
namespace {

using passes::Composer;
using passes::Editor;
using passes::Replacement;

constexpr int64_t kMinor = 64;  // a tensor is left alone if the largest is this many times its size
constexpr int64_t kLong = 16;   // lines are, if their length is this many times their number
constexpr size_t kRoomInFormula = 8;  // terms

bool has_long_lines(const Value& x, const std::vector<int>& axes) {
  int64_t length = 1;
  for (const int axis : axes) length *= x.shape[axis].at_max();
  return length > 1 && element_count(x.shape).at_max() / length * kLong < length;
}

// The node's epilogue, applied to a term.
ValueId add_epilogue(Editor& editor, const Node& node, Composer& c, int result) {
  const int last = c.epilogue_of(node, [&](int, const Term& term) {
    return term.fn == Fn::kResult ? std::optional(result) : std::nullopt;
  });
  const OpPtr op = make_op<ops::Elementwise>({editor.shape(node.outputs[0])});
  return editor.add(c.finish(op, {}, last).value());
}

// What a softmax and an attention share: exp(x - max x), and its sum.
struct Exponentials {
  Exponentials(Editor& editor, ValueId x, int axis, DataType type) {
    using Kind = ops::Reduce::Kind;
    // A line of -inf has no largest to subtract.
    Node most{make_op<ops::Reduce>({Kind::kMax, {axis}}), {x}};
    const int result = most.epilogue.result();
    most.epilogue.apply(Fn::kMax, result, most.epilogue.real(std::numeric_limits<float>::lowest()));
    largest = editor.add(most, DataType::kFloat32);
    Composer c(editor);
    const int own = c.operand(x);
    const int power = c.apply(Fn::kExp, c.apply(Fn::kSub, own, c.operand(largest)));
    powers =
        editor.add(c.finish(make_op<ops::Elementwise>({editor.shape(x)}), {}, power).value(), type);
    sum = editor.add({make_op<ops::Reduce>({Kind::kSum, {axis}}), {powers}}, DataType::kFloat32);
  }

  ValueId largest;
  ValueId powers;
  ValueId sum;
};

Replacement split_softmax(Editor& editor, const Node& node, const ops::Softmax& softmax) {
  const ValueId x = node.inputs[0];
  if (!has_long_lines(editor[x], {softmax.axis})) return {};
  const Exponentials e(editor, x, softmax.axis, DataType::kFloat32);
  Composer c(editor);
  const int sum = c.operand(e.sum);
  if (!softmax.log)
    return add_epilogue(editor, node, c, c.apply(Fn::kDiv, c.operand(e.powers), sum));
  const int own = c.operand(x);
  const int shifted = c.apply(Fn::kSub, own, c.operand(e.largest));
  return add_epilogue(editor, node, c, c.apply(Fn::kSub, shifted, c.apply(Fn::kLog, sum)));
}

Replacement split_attention(Editor& editor, const Node& node, const ops::Attention& attention) {
  const Shape q = editor.shape(node.inputs[0]);
  const Shape k = editor.shape(node.inputs[1]);
  const bool is_plain =
      node.inputs.size() <= 4 && q[1] == k[1] &&
      attention.signature() == make_op<ops::Attention>({attention.scale})->signature();
  if (!is_plain || !k[2].is_constant() || q[2].at_max() * kLong > k[2].constant()) return {};

  Composer scaled(editor);
  const int product = scaled.result();
  int score = scaled.apply(Fn::kMul, product, scaled.real(attention.scale));
  if (node.inputs.size() == 4)
    score = scaled.apply(Fn::kAdd, score, scaled.operand(node.inputs[3]));
  const ValueId keys = passes::transposed(editor, node.inputs[1], {0, 1, 3, 2});
  Node scores = scaled.finish(make_op<ops::MatMul>({}), {node.inputs[0], keys}, score).value();
  scores.arithmetic = node.arithmetic;
  const ValueId values = node.inputs[2];
  const Exponentials e(editor, editor.add(scores, DataType::kFloat32), 3, editor[values].type);
  const ValueId mixed = editor.add(
      {.op = make_op<ops::MatMul>({}), .inputs = {e.powers, values}, .arithmetic = node.arithmetic},
      DataType::kFloat32);
  // The sum is at least 1, unless every key is masked, which gives zeros.
  Composer c(editor);
  const int sum = c.operand(e.sum);
  const int divisor = c.apply(Fn::kMax, sum, c.real(1));
  return add_epilogue(editor, node, c, c.apply(Fn::kDiv, c.operand(mixed), divisor));
}

// The first stripe then asks for the last few rows, and not for all of them.
Replacement split_wrapping(Editor& editor, const Node& node, const ops::Pad& pad) {
  ValueId x = node.inputs[0];
  const Shape shape = editor.shape(x);
  if (pad.mode != ops::Pad::Mode::kWrap || !node.epilogue.empty() ||
      editor[x].type != editor[node.outputs[0]].type) {
    return {};
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (max(pad.before[axis], pad.after[axis]).highest() > shape[axis].lowest()) return {};
  }
  for (int axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    const auto rows = [&](const Dim& begin, const Dim& end) {
      Box window = whole(editor.shape(x));
      window[axis] = {begin, end};
      return editor.add({ops::slice_of(window), {x}});
    };
    std::vector<ValueId> parts;
    if (pad.before[axis] != 0) parts.push_back(rows(shape[axis] - pad.before[axis], shape[axis]));
    parts.push_back(x);
    if (pad.after[axis] != 0) parts.push_back(rows(0, pad.after[axis]));
    if (parts.size() > 1) x = editor.add({make_op<ops::Concat>({axis}), parts});
  }
  return x;
}

Replacement split_lookup(Editor& editor, const Node& node, const ops::Gather& gather) {
  const Value table = editor[node.inputs[0]];
  const Value picks = editor[node.inputs[1]];
  if (gather.axis != 0 || gather.elements || !gather.checked || picks.constant ||
      element_count(picks.shape).at_max() * kLong > table.shape[0].at_max()) {
    return {};
  }
  const ValueId rows = editor.add({make_op<FetchRows>({}), node.inputs});
  if (node.epilogue.empty() && table.type == editor[node.outputs[0]].type) return rows;
  Composer c(editor);
  return add_epilogue(editor, node, c, c.operand(rows));
}

}  // namespace

std::optional<Graph> decompose(const Graph& graph, bool may_fetch_rows) {
  int64_t largest = 0;
  for (const Node& node : graph.nodes) {
    for (const ValueId read : reads_of(node)) largest = std::max(largest, bytes_of(graph[read]));
  }
  const auto is_major = [&](const Editor& editor, ValueId id) {
    return editor.producer(id) != nullptr && bytes_of(editor[id]) * kMinor >= largest &&
           wide(editor[id].type) == DataType::kFloat32;
  };
  Graph result = graph;
  bool changed = false;
  passes::split_norms(result, [&](const Editor& editor, const Node& node) {
    const bool splits = is_major(editor, node.inputs[0]) &&
                        has_long_lines(editor[node.inputs[0]], node.op->as<ops::Normalize>()->axes);
    changed |= splits;
    return splits;
  });
  Editor::sweep(result, [&](Editor& editor, const Node& node) {
    Replacement value;
    if (node.operands.size() + 3 > Formula::kMaxOperands ||
        node.epilogue.terms.size() + kRoomInFormula > Formula::kMaxTerms) {
      return value;
    }
    if (const auto* attention = node.op->as<ops::Attention>()) {
      if (is_major(editor, node.inputs[1])) value = split_attention(editor, node, *attention);
    } else if (const auto* softmax = node.op->as<ops::Softmax>()) {
      if (is_major(editor, node.inputs[0])) value = split_softmax(editor, node, *softmax);
    } else if (const auto* pad = node.op->as<ops::Pad>()) {
      if (is_major(editor, node.inputs[0])) value = split_wrapping(editor, node, *pad);
    }
    const Value& first = editor[node.inputs.empty() ? node.outputs[0] : node.inputs[0]];
    if (!value && may_fetch_rows && first.constant && bytes_of(first) * kMinor >= largest) {
      if (const auto* gather = node.op->as<ops::Gather>()) {
        value = split_lookup(editor, node, *gather);
      } else if (node.op->as<ops::Transpose>() != nullptr &&
                 node.outputs[0] < graph.values.size()) {
        // A table that is tied to a product. Apart, that can stream slices of its weights. One
        // that does not fold comes back as a new value, and is left.
        value = editor.add({node.op, node.inputs});
      }
    }
    changed |= value.has_value();
    return value;
  });
  return changed ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace tare::plan
