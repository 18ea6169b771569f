// Every pass, in the order in which each first runs. Each has a file of its own.
#pragma once

#include "passes/passes.h"

namespace tare::passes {

// Where nothing needs trimmed extents measured, turns them into outputs that hold them.
void resolve_counts(Graph& graph);
// Casts inputs and outputs whose type changes, unless both types are floats.
void cast_ports(Graph& graph, const PassOptions& options);
// Drops the nodes and values that no output needs, and renumbers the rest.
void remove_dead_code(Graph& graph);
// Merges and cancels views, and drops nodes that do nothing.
void simplify_views(Graph& graph);
// Computes once what the model computes several times.
void share_results(Graph& graph);

// Takes out of a Concat what only joins, or exchanges, the parts of one tensor.
void simplify_concats(Graph& graph);

// These find operators that exporters have taken apart.
void recognise_norms(Graph& graph);
void recognise_gelu(Graph& graph);
void recognise_attention(Graph& graph);

// Makes a product with one constant matrix a single 2-D product.
void flatten_products(Graph& graph);
// Keeps dequantised weights as they are stored, and applies their scales to the results.
void keep_quantised(Graph& graph);
// Merges elementwise nodes with each other and into their producers' epilogues.
void fuse_elementwise(Graph& graph);
// Lets the layer before or after a partition into windows do that as it writes or reads.
void fuse_interleaving(Graph& graph);
// Moves a Pad into the convolution or pooling that follows it.
void fold_padding(Graph& graph);
// Moves an epilogue's leading scales into the weights, and leaves one bias as its first operand.
void fold_scales(Graph& graph);
// Computes attention's queries, keys and values in one product.
void merge_projections(Graph& graph);
// Rounds weights and large tables to int8, with a scale for each output channel or row, or to int4.
void quantise_weights(Graph& graph, const PassOptions& options);
// Leaves no Quantise or Dequantise: products compute on bytes, and formulas do the rest.
void absorb_quantisation(Graph& graph, const PassOptions& options);

// Fails on options that name nothing in the graph, or a type that cannot be used.
void check_options(const Graph& graph, const PassOptions& options);
// Whether the node stands for a layer that is to stay in float32.
bool keeps_fp32(const Node& node, const PassOptions& options);
// Chooses between float32 and float16 for every float value.
void set_precision(Graph& graph, const PassOptions& options);
// Sets the arithmetic of the products that have none of their own yet.
void set_arithmetic(Graph& graph);
// After that: float32 products, but for those that are kept, may round their operands to TF32.
void allow_tf32(Graph& graph, const PassOptions& options);

}  // namespace tare::passes
