#include "cuda/ops/needs.h"

#include "cuda/ops/attention/attention.h"
#include "cuda/ops/gemm/product_needs.h"
#include "graph/ops/attention.h"
#include "graph/ops/normalize.h"

namespace tare::cuda {

Needs needs_of(const Graph& graph, const Node& node, const Target& target) {
  const int rank = graph[node.outputs[0]].rank();
  if (std::optional<Needs> needs = product_needs(graph, node, target)) return std::move(*needs);
  if (node.op->as<ops::Attention>() != nullptr) {
    const std::vector<int> heads_inside = {0, 2, 1, 3};  // so that joining the heads is a view
    const std::optional<Multiplier> multiplier = attention_multiplier(node.arithmetic, target.gpu);
    if (!multiplier) return {.outputs = {{heads_inside}}};
    return {.inputs = std::vector(3, Need{heads_inside, true, 16, multiplier->a()}),
            .outputs = {{heads_inside}}};
  }
  const auto* norm = node.op->as<ops::Normalize>();
  if (norm != nullptr && norm->axes == std::vector{rank - 1})
    return {.inputs = {{row_major(rank)}}, .outputs = {{row_major(rank), true}}};
  return {};
}

}  // namespace tare::cuda
