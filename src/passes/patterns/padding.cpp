#include <cmath>

#include "graph/ops/conv.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/transpose.h"
#include "passes/each.h"
#include "passes/views.h"

namespace tare::passes {
namespace {

bool ends_in_relu(const Editor& editor, ValueId id) {
  if (const Node* view = editor.plain<ops::Transpose>(id)) id = view->inputs[0];
  const Node* node = editor.producer(id);
  if (node == nullptr || node->epilogue.empty()) return false;
  const Term& last = node->epilogue.terms.back();
  if (last.fn != Fn::kMax || !is_float(last.type)) return false;
  const Term& floor = node->epilogue.terms[last.b];
  return floor.fn == Fn::kConstant && floor.real >= 0;
}

// Whether every window that has a tap in the padding also has one in the input.
bool touches_input(const std::vector<ops::Sliding>& axes) {
  for (const ops::Sliding& axis : axes) {
    if (axis.dilation != 1 || max(axis.pad_begin, axis.pad_end).highest() >= axis.size)
      return false;
  }
  return true;
}

bool widen(std::vector<ops::Sliding>& axes, const ops::PadAttributes& pad) {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (min(axes[i].pad_begin, axes[i].pad_end).lowest() < 0) return false;
    axes[i].pad_begin += pad.before[2 + i];
    axes[i].pad_end += pad.after[2 + i];
  }
  return true;
}

OpPtr padded_pool(ops::PoolAttributes pool, const ops::PadAttributes& pad, bool not_negative) {
  if (!widen(pool.axes, pad)) return nullptr;
  if (pool.kind == ops::Pool::Kind::kMax) {
    const bool never_wins =
        pad.value == -INFINITY || (pad.value <= 0 && not_negative && touches_input(pool.axes));
    return never_wins ? make_op<ops::Pool>(pool) : nullptr;
  }
  pool.counted_begin.resize(pool.axes.size());
  pool.counted_end.resize(pool.axes.size());
  for (size_t i = 0; i < pool.axes.size(); ++i) {
    pool.counted_begin[i] += pad.before[2 + i];
    pool.counted_end[i] += pad.after[2 + i];
  }
  return pad.value == 0 ? make_op<ops::Pool>(pool) : nullptr;
}

Replacement fold_pad(Editor& editor, const Node& node) {
  const auto* conv = node.op->as<ops::Conv>();
  const auto* pool = node.op->as<ops::Pool>();
  if (pool == nullptr && (conv == nullptr || conv->transposed)) return {};
  // Channels-last models pad first, and then transpose.
  const Node* view = editor.plain<ops::Transpose>(node.inputs[0]);
  const Node* padding = editor.plain<ops::Pad>((view != nullptr ? view : &node)->inputs[0]);
  if (padding == nullptr) return {};
  ops::PadAttributes pad = padding->op->as<ops::Pad>()->attributes();
  if (view != nullptr) {
    pad.before = ops::permuted(pad.before, view->op->as<ops::Transpose>()->order);
    pad.after = ops::permuted(pad.after, view->op->as<ops::Transpose>()->order);
  }
  if (pad.mode != ops::Pad::Mode::kConstant ||
      pad.before[0] + pad.before[1] + pad.after[0] + pad.after[1] != 0)
    return {};

  Node folded = node;
  ValueId& x = folded.inputs[0] = padding->inputs[0];
  if (pool != nullptr) {
    folded.op = padded_pool(*pool, pad, ends_in_relu(editor, x));
  } else {
    ops::ConvAttributes wider = *conv;
    folded.op = pad.value == static_cast<double>(conv->fill) && widen(wider.axes, pad)
                    ? make_op<ops::Conv>(wider)
                    : nullptr;
  }
  if (!folded.op) return {};
  if (view != nullptr) x = transposed(editor, x, view->op->as<ops::Transpose>()->order);
  folded.sources.insert(folded.sources.end(), padding->sources.begin(), padding->sources.end());
  return editor.add(folded);
}

}  // namespace

void fold_padding(Graph& graph) { Editor::sweep(graph, fold_pad); }

}  // namespace tare::passes
