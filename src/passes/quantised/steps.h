// The steps of absorb_quantisation(), in their order.
#pragma once

#include "graph/ops/quantise.h"
#include "passes/editor.h"

namespace tare::passes {

// Whether each of the node's results is one of its input's elements, so that it works on bytes as
// on the values that they stand for: a view, a concatenation, a maximum, or a nearest resize.
bool only_picks(const Node& node);

// Moves each Dequantise past such nodes, and each Quantise before them.
void move_scales(Graph& graph);
// Stores bytes as int8 or as uint8, whichever makes their zero 0, or the device likes.
void choose_signs(Graph& graph, bool prefers_unsigned);
// Has products and sums read the bytes themselves, and makes formulas of the rest.
void read_bytes(Graph& graph);
// Takes constant factors back towards the start of a formula that quantises, where they merge.
void shorten_formulas(Graph& graph);
// Puts a Pad before each convolution whose fill is not 0.
void pad_explicitly(Graph& graph);

// The scale of the Dequantise that gives the value; null if none does.
inline const ops::Scale* scale_behind(const Editor& editor, ValueId id) {
  const Node* node = editor.producer(id);
  return node == nullptr ? nullptr : node->op->as<ops::Dequantise>();
}
inline ValueId bytes_behind(const Editor& editor, ValueId id) {
  return editor.producer(id)->inputs[0];
}

}  // namespace tare::passes
