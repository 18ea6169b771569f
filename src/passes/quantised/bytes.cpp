// Layers that read quantised values, made to read their bytes.
#include <algorithm>

#include "graph/ops/conv.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/pad.h"
#include "graph/ops/reduce.h"
#include "passes/quantised/narrow.h"
#include "passes/quantised/steps.h"
#include "passes/views.h"

namespace tare::passes {
namespace {

int real_value(Composer& f, int stored, const ops::Scale& scale) {
  int value = f.cast(stored, DataType::kFloat32);
  if (scale.zero != 0) value = f.apply(Fn::kAdd, value, f.real(static_cast<float>(-scale.zero)));
  return f.apply(Fn::kMul, value, f.real(scale.step));
}

// The sum of (x - zero) * w is that of x * w, less zero times that of w.
Replacement product_of_bytes(Editor& editor, const Node& node, const ops::Scale& scale) {
  const std::optional<Weights> weights = weights_of(editor, node);
  if (!weights ||
      weights->constant->type() != (is_float(scale.type) ? scale.type : DataType::kInt8))
    return {};
  OpPtr op = node.op;
  if (const auto* conv = op->as<ops::Conv>(); conv != nullptr && scale.zero != 0) {
    if (conv->transposed) return {};
    ops::ConvAttributes filled = *conv;
    filled.fill = scale.zero;
    op = make_op<ops::Conv>(filled);
  }
  ValueId offsets = -1;
  if (scale.zero != 0) {
    const Dims& grouped = weights->grouped;
    const Derivation sum{make_op<ops::Reduce>({ops::Reduce::Kind::kSum, {1, 3}}),
                         {reshaped(weights->constant, grouped)}};
    const Array sums =
        Constant::derived(sum, DataType::kFloat32, {grouped[0], 1, grouped[2], 1})->read();
    for (float& x : sums.as<float>()) x *= static_cast<float>(-scale.zero);
    offsets = add_per_channel(editor, node, *weights, sums, weights->name + ".bias");
  }
  return with_result(
      editor, node, op, {bytes_behind(editor, node.inputs[0]), weights->id}, [&](Composer& f) {
        const int sum =
            offsets < 0 ? f.result() : f.apply(Fn::kAdd, f.result(), f.operand(offsets));
        return f.apply(Fn::kMul, sum, f.real(scale.step));
      });
}

Replacement mean_of_bytes(Editor& editor, const Node& node, const ops::Scale& scale) {
  const auto* reduce = node.op->as<ops::Reduce>();
  if (reduce == nullptr || reduce->kind != ops::Reduce::Kind::kMean || is_float(scale.type))
    return {};
  Dim count = 1;
  for (const int axis : reduce->axes) count = count * editor[node.inputs[0]].shape[axis];
  return with_result(editor, node, make_op<ops::Reduce>({ops::Reduce::Kind::kSum, reduce->axes}),
                     {bytes_behind(editor, node.inputs[0])}, [&](Composer& f) {
                       const int sum = f.cast(f.result(DataType::kInt64), DataType::kFloat32);
                       const int divisor = count.is_constant()
                                               ? f.real(static_cast<float>(count.constant()))
                                               : f.cast(f.integer(count), DataType::kFloat32);
                       return real_value(f, f.apply(Fn::kDiv, sum, divisor), scale);
                     });
}

Replacement operands_as_bytes(Editor& editor, const Node& node) {
  const auto is_quantised = [&](ValueId id) { return scale_behind(editor, id) != nullptr; };
  if (std::none_of(node.operands.begin(), node.operands.end(), is_quantised)) return {};
  Composer f(editor);
  const int last = f.epilogue_of(node, [&](int, const Term& term) -> std::optional<int> {
    if (term.fn != Fn::kOperand || !is_quantised(node.operands[term.index])) return {};
    const ValueId id = node.operands[term.index];
    return real_value(f, f.operand(bytes_behind(editor, id)), *scale_behind(editor, id));
  });
  const std::optional<Node> reading = f.finish(node.op, node.inputs, last);
  return reading ? Replacement(editor.add(*reading)) : std::nullopt;
}

Replacement reader_of_bytes(Editor& editor, const Node& node) {
  if (const ops::Scale* scale =
          node.inputs.empty() ? nullptr : scale_behind(editor, node.inputs[0])) {
    if (const Replacement product = product_of_bytes(editor, node, *scale)) return product;
    if (const Replacement mean = mean_of_bytes(editor, node, *scale)) return mean;
  }
  return operands_as_bytes(editor, node);
}

// Whether the value comes of a sum or of other bytes, so that its last digit is a matter of chance.
bool is_inexact(const Editor& editor, ValueId id, int depth = 0) {
  constexpr int kDeepest = 4;
  if (editor[id].constant) return false;
  if (size_of(editor[id].type) == 1) return editor.producer(id) != nullptr;
  const Node* node = editor.producer(id);
  if (node == nullptr || depth == kDeepest) return false;
  if (!only_picks(*node) && !node->inputs.empty()) return true;
  const std::vector<ValueId> read = values_read(*node);
  return std::any_of(read.begin(), read.end(),
                     [&](ValueId other) { return is_inexact(editor, other, depth + 1); });
}

// A value that may lie exactly between two steps is divided and rounded as ONNX says. Any other is
// multiplied, and where the zero is even, adding it before rounding comes to the same.
Replacement as_formula(Editor& editor, const Node& node) {
  Composer f(editor);
  int value = -1;
  if (const auto* scale = node.op->as<ops::Dequantise>()) {
    value = real_value(f, f.operand(node.inputs[0]), *scale);
  } else if (const auto* scale = node.op->as<ops::Quantise>()) {
    const bool inexact = is_inexact(editor, node.inputs[0]);
    value = f.apply(inexact ? Fn::kMul : Fn::kDiv, f.operand(node.inputs[0]),
                    f.real(inexact ? 1 / scale->step : scale->step));
    if (scale->zero != 0) {
      if (!inexact || scale->zero % 2 != 0) value = f.apply(Fn::kRound, value);
      value = f.apply(Fn::kAdd, value, f.real(static_cast<float>(scale->zero)));
    }
    value = f.add(
        {.fn = is_float(scale->type) ? Fn::kCast : Fn::kQuantise, .type = scale->type, .a = value});
  }
  if (value < 0) return {};
  return editor.add(
      f.finish(make_op<ops::Elementwise>({editor.shape(node.outputs[0])}), {}, value).value());
}

Replacement with_pad(Editor& editor, const Node& node) {
  const auto* conv = node.op->as<ops::Conv>();
  if (conv == nullptr || conv->fill == 0) return {};
  ops::ConvAttributes plain = *conv;
  ops::PadAttributes pad = {
      .before = {0, 0}, .after = {0, 0}, .value = static_cast<double>(conv->fill)};
  plain.fill = 0;
  for (ops::Sliding& axis : plain.axes) {
    pad.before.push_back(max(axis.pad_begin, Dim(0)));
    pad.after.push_back(max(axis.pad_end, Dim(0)));
    axis.pad_begin = axis.pad_begin - pad.before.back();
    axis.pad_end = axis.pad_end - pad.after.back();
  }
  const bool pads = pad.before != Shape(pad.before.size(), 0) || pad.after != pad.before;
  const ValueId padded =
      pads ? editor.add({make_op<ops::Pad>(pad), {node.inputs[0]}}) : node.inputs[0];
  return editor.add(
      {make_op<ops::Conv>(plain), {padded, node.inputs[1]}, node.epilogue, node.operands});
}

}  // namespace

void read_bytes(Graph& graph) {
  Editor::sweep(graph, reader_of_bytes);
  Editor::sweep(graph, as_formula);
}

void pad_explicitly(Graph& graph) { Editor::sweep(graph, with_pad); }

}  // namespace tare::passes
