// Gives each product the arithmetic that its tensors' types ask for.
#include "graph/ops/attention.h"
#include "graph/ops/block_matmul.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "passes/each.h"

namespace tare::passes {
namespace {

bool multiplies(const Op& op) {
  return op.as<ops::Conv>() != nullptr || op.as<ops::MatMul>() != nullptr ||
         op.as<ops::BlockMatMul>() != nullptr || op.as<ops::Attention>() != nullptr;
}

// The weights' type says which precision a layer was asked to have. Quantised weights leave that to
// the activations.
DataType operand_type(const Graph& graph, const Node& node) {
  const DataType weights = graph[node.inputs[1]].type;
  const DataType x = graph[node.inputs[0]].type;
  if (is_float(weights) && (weights != DataType::kFloat8 || x == weights)) return weights;
  const DataType y = graph[node.outputs[0]].type;
  return x == DataType::kFloat32 && size_of(y) == 2 && is_float(y) ? y : x;
}

}  // namespace

void set_arithmetic(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!multiplies(*node.op) || node.arithmetic != Arithmetic{}) continue;
    const DataType x = graph[node.inputs[0]].type;
    node.arithmetic = is_float(x) ? Arithmetic::of(operand_type(graph, node))
                                  : Arithmetic{x, DataType::kInt8, DataType::kInt32};
  }
}

void allow_tf32(Graph& graph, const PassOptions& options) {
  for (Node& node : graph.nodes) {
    if (multiplies(*node.op) && is_float(graph[node.inputs[0]].type) &&
        node.arithmetic == Arithmetic{} && !keeps_fp32(node, options)) {
      node.arithmetic = Arithmetic::of(DataType::kTf32);
    }
  }
}

}  // namespace tare::passes
