// Exporters put a Quantise and a Dequantise around each layer. What lies between is meant to stay
// in bytes, and the layers to compute on those.
#include <algorithm>
#include <numeric>

#include "graph/ops/concat.h"
#include "graph/ops/conv.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/resize.h"
#include "passes/each.h"
#include "passes/quantised/narrow.h"
#include "passes/quantised/steps.h"

namespace tare::passes {
namespace {

const ops::Scale* scale_of(const Node& node) {
  if (const auto* quantise = node.op->as<ops::Quantise>()) return quantise;
  return node.op->as<ops::Dequantise>();
}

// Only views and concatenations work on float8 as they do on its values.
bool picks_bytes(const Node& node, const ops::Scale& scale) {
  return only_picks(node) &&
         (!is_float(scale.type) || node.op->is_view() || node.op->as<ops::Concat>() != nullptr);
}

ValueId quantised_early(Editor& editor, ValueId x, const OpPtr& op, int depth);

// The bytes of x, if there is a better way to them than a Quantise of x.
Replacement bytes_otherwise(Editor& editor, ValueId x, const OpPtr& op, int depth) {
  constexpr int kDeepest = 16;
  const ops::Scale& scale = *op->as<ops::Quantise>();
  if (const ops::Scale* given = scale_behind(editor, x); given != nullptr && *given == scale) {
    return bytes_behind(editor, x);
  }
  const Node* mover = editor.producer(x);
  if (mover == nullptr || depth == kDeepest || !editor.has_one_reader(x) ||
      !mover->epilogue.empty() || !picks_bytes(*mover, scale))
    return {};
  // A part of a tensor, or the maxima of one that others read too, is less to quantise.
  const ValueId first = mover->inputs[0];
  const bool shrinks =
      element_count(editor[x].shape).at_max() < element_count(editor[first].shape).at_max();
  if (shrinks && (mover->op->is_view() || !editor.has_one_reader(first))) return {};
  if (mover->op->is_view() && !editor.has_one_reader(first)) return {};
  Node moved = {.op = mover->op, .sources = mover->sources};
  for (const ValueId part : mover->inputs)
    moved.inputs.push_back(quantised_early(editor, part, op, depth + 1));
  return editor.add(moved);
}

ValueId quantised_early(Editor& editor, ValueId x, const OpPtr& op, int depth) {
  const Replacement bytes = bytes_otherwise(editor, x, op, depth);
  return bytes ? *bytes : editor.add({op, {x}});
}

Replacement dequantised_late(Editor& editor, const Node& node) {
  const ops::Scale* scale = node.inputs.empty() ? nullptr : scale_behind(editor, node.inputs[0]);
  if (scale == nullptr) return {};
  Node moved = {.op = node.op, .sources = node.sources};
  if (const auto* pad = node.op->as<ops::Pad>();
      pad != nullptr && pad->value == 0 && !is_float(scale->type)) {
    ops::PadAttributes attributes = *pad;
    attributes.value = scale->zero;
    moved.op = make_op<ops::Pad>(attributes);
  } else if (!picks_bytes(node, *scale)) {
    return {};
  }
  for (const ValueId id : node.inputs) {
    const ops::Scale* own = scale_behind(editor, id);
    if (own == nullptr || *own != *scale) return {};
    moved.inputs.push_back(bytes_behind(editor, id));
  }
  const TensorType output = editor[node.outputs[0]];
  const Node after = {make_op<ops::Dequantise>(*scale), {editor.add(moved)}};
  if (node.epilogue.empty()) return editor.add(after, output.type);
  const ValueId real = editor.add(after);
  return with_result(editor, node, make_op<ops::Elementwise>({output.shape}), {},
                     [&](Composer& f) { return f.operand(real); });
}

// Values of bytes that pass into one another, and so have one type.
class ByteFamilies {
 public:
  ByteFamilies(const Graph& graph, bool prefers_unsigned)
      : parents_(graph.values.size()), turns_(graph.values.size(), true) {
    std::iota(parents_.begin(), parents_.end(), 0);
    std::vector<bool> is_spread(
        graph.values.size());  // by a transposed convolution, which has no fill
    for (const Node& node : graph.nodes) {
      const auto* conv = node.op->as<ops::Conv>();
      if (conv != nullptr && conv->transposed) is_spread[node.inputs[0]] = true;
      if (!passes_on(node)) continue;
      for (const ValueId id : node.inputs) parents_[root(id)] = root(node.outputs[0]);
    }
    for (const Node& node : graph.nodes) {
      if (passes_on(node)) continue;
      const ops::Scale* scale = scale_of(node);
      if (scale == nullptr) {
        for (const ValueId id : values_read(node)) turns_[root(id)] = false;
        for (const ValueId id : node.outputs) turns_[root(id)] = false;
        continue;
      }
      const bool to_unsigned =
          prefers_unsigned && !(scale->zero == 0 && is_spread[node.outputs[0]]);
      const bool gains = scale->type == DataType::kInt8 ? scale->zero == -128 || to_unsigned
                                                        : scale->zero == 128 && !to_unsigned;
      if (!gains) turns_[root(bytes_of(node))] = false;
    }
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      const DataType type = graph[id].type;
      if (graph[id].constant || (type != DataType::kInt8 && type != DataType::kUint8))
        turns_[root(id)] = false;
    }
    for (const auto* ports : {&graph.inputs, &graph.outputs}) {
      for (const Graph::Port& port : *ports) turns_[root(port.value)] = false;
    }
  }

  bool turns(ValueId id) { return turns_[root(id)]; }
  static ValueId bytes_of(const Node& node) {
    return node.op->as<ops::Quantise>() != nullptr ? node.outputs[0] : node.inputs[0];
  }

 private:
  static bool passes_on(const Node& node) { return only_picks(node) && node.epilogue.empty(); }
  ValueId root(ValueId id) {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }

  std::vector<ValueId> parents_;
  std::vector<bool> turns_;  // by root: whether it changes between int8 and uint8
};

}  // namespace

bool only_picks(const Node& node) {
  const auto* pool = node.op->as<ops::Pool>();
  const auto* resize = node.op->as<ops::Resize>();
  return node.op->is_view() || node.op->as<ops::Concat>() != nullptr ||
         (pool != nullptr && pool->kind == ops::Pool::Kind::kMax) ||
         (resize != nullptr && resize->mode == ops::Resize::Mode::kNearest);
}

void move_scales(Graph& graph) {
  Editor::sweep(graph, [](Editor& editor, const Node& node) {
    return node.op->as<ops::Quantise>() != nullptr
               ? bytes_otherwise(editor, node.inputs[0], node.op, 0)
               : dequantised_late(editor, node);
  });
}

void choose_signs(Graph& graph, bool prefers_unsigned) {
  ByteFamilies families(graph, prefers_unsigned);
  const auto other = [](DataType type) {
    return type == DataType::kInt8 ? DataType::kUint8 : DataType::kInt8;
  };
  for (Node& node : graph.nodes) {
    const ops::Scale* scale = scale_of(node);
    if (scale == nullptr || !families.turns(ByteFamilies::bytes_of(node))) continue;
    const ops::Scale turned{other(scale->type), scale->step,
                            scale->zero + (scale->type == DataType::kInt8 ? 128 : -128)};
    node.op = node.op->as<ops::Quantise>() != nullptr ? make_op<ops::Quantise>(turned)
                                                      : make_op<ops::Dequantise>(turned);
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (families.turns(id)) graph[id].type = other(graph[id].type);
  }
}

void absorb_quantisation(Graph& graph, const PassOptions& options) {
  const auto has_bytes = [&](const Node& node) {
    return scale_of(node) != nullptr ||
           (!node.inputs.empty() && size_of(graph[node.inputs[0]].type) == 1);
  };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), has_bytes)) return;
  move_scales(graph);
  share_results(graph);
  choose_signs(graph, options.fills_padding);
  read_bytes(graph);
  fuse_elementwise(graph);
  simplify_views(graph);
  fold_padding(graph);
  shorten_formulas(graph);
  fold_scales(graph);
  if (!options.fills_padding) pad_explicitly(graph);
}

}  // namespace tare::passes
