#include "cuda/ops/needs.h"

#include <algorithm>

#include "cuda/ops/gemm/resampled_conv.h"
#include "graph/ops/attention.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "graph/ops/normalize.h"

namespace tare::cuda {
namespace {

constexpr int kVectorBytes = 16;

// What tensor cores' loaders can read.
Need halves(std::vector<int> order) {
  return {std::move(order), true, kVectorBytes, DataType::kFloat16};
}

// Kernels can store any layout, so the user's own buffers and narrow tensors are left as they are.
Need result(const Graph& graph, const Node& node, std::vector<int> order) {
  const ValueId id = node.outputs[0];
  const bool is_port = std::any_of(graph.outputs.begin(), graph.outputs.end(),
                                   [&](const Graph::Port& port) { return port.value == id; });
  if (is_port || graph[id].type != DataType::kFloat16 ||
      graph[id].shape[order.back()].at_max() <= kStemChannels) {
    return {std::move(order)};
  }
  return halves(std::move(order));
}

}  // namespace

bool uses_tensor_cores(const Node& node, const Target& target) {
  return target.gpu.sm >= 80 && node.arithmetic == Arithmetic::of(DataType::kFloat16);
}

Needs needs_of(const Graph& graph, const Node& node, const Target& target) {
  const int rank = graph[node.outputs[0]].rank();
  const auto tensor_cores = [&] { return uses_tensor_cores(node, target); };

  if (without_resampling(node.op).as<ops::Conv>() != nullptr) {
    const std::vector<int> order = channels_last(rank);
    if (graph[node.inputs[0]].shape[1].at_max() <= kStemChannels) {
      return {.outputs = {tensor_cores() ? result(graph, node, order) : Need{order}}};
    }
    if (!tensor_cores()) return {.inputs = {{order}}, .outputs = {{order}}};
    return {.inputs = {halves(order)}, .outputs = {result(graph, node, order)}};
  }
  if (node.op->as<ops::MatMul>() != nullptr) {
    if (!tensor_cores()) return {.outputs = {{row_major(rank)}}};
    return {.inputs = {halves(row_major(rank))}, .outputs = {result(graph, node, row_major(rank))}};
  }
  if (node.op->as<ops::Attention>() != nullptr) {
    const std::vector<int> heads_inside = {0, 2, 1, 3};  // so that joining the heads is a view
    if (!tensor_cores()) return {.outputs = {{heads_inside}}};
    return {.inputs = std::vector(3, halves(heads_inside)), .outputs = {{heads_inside}}};
  }
  const auto* norm = node.op->as<ops::Normalize>();
  if (norm != nullptr && norm->axes == std::vector{rank - 1})
    return {.inputs = {{row_major(rank)}}};
  return {};
}

}  // namespace tare::cuda
