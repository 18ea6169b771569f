#include "cuda/ops/needs.h"

#include "cuda/ops/gemm/product_needs.h"
#include "graph/ops/attention.h"
#include "graph/ops/normalize.h"

namespace tare::cuda {
namespace {

constexpr int kVectorBytes = 16;

// What tensor cores' loaders can read.
Need halves(std::vector<int> order) {
  return {std::move(order), true, kVectorBytes, DataType::kFloat16};
}

}  // namespace

bool uses_tensor_cores(const Node& node, const Target& target) {
  return target.gpu.sm >= 80 && node.arithmetic == Arithmetic::of(DataType::kFloat16);
}

Needs needs_of(const Graph& graph, const Node& node, const Target& target) {
  const int rank = graph[node.outputs[0]].rank();
  const auto tensor_cores = [&] { return uses_tensor_cores(node, target); };

  if (std::optional<Needs> needs = product_needs(graph, node, target)) return std::move(*needs);
  if (node.op->as<ops::Attention>() != nullptr) {
    const std::vector<int> heads_inside = {0, 2, 1, 3};  // so that joining the heads is a view
    if (!tensor_cores()) return {.outputs = {{heads_inside}}};
    return {.inputs = std::vector(3, halves(heads_inside)), .outputs = {{heads_inside}}};
  }
  const auto* norm = node.op->as<ops::Normalize>();
  if (norm != nullptr && norm->axes == std::vector{rank - 1})
    return {.inputs = {{row_major(rank)}}, .outputs = {{row_major(rank), true}}};
  return {};
}

}  // namespace tare::cuda
