#include "cuda/ops/gemm/product_needs.h"

#include <algorithm>

#include "cuda/ops/gemm/resampled_conv.h"
#include "cuda/ops/needs.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"

namespace tare::cuda {
namespace {

// What cp.async and TMA can move.
Need in_pieces(std::vector<int> order, DataType type) { return {std::move(order), true, 16, type}; }

// Kernels can store any layout, so the user's own buffers and narrow tensors are left as they are.
Need result_need(const Graph& graph, const Node& node, DataType like, std::vector<int> order) {
  const ValueId id = node.outputs[0];
  const bool is_port = std::any_of(graph.outputs.begin(), graph.outputs.end(),
                                   [&](const Graph::Port& port) { return port.value == id; });
  if (is_port || size_of(graph[id].type) > std::max<int64_t>(size_of(like), 2) ||
      graph[id].shape[order.back()].at_max() <= kStemChannels) {
    return {std::move(order)};
  }
  return in_pieces(std::move(order), graph[id].type);
}

}  // namespace

std::optional<Multiplier> multiplier_of(const Graph& graph, const Node& node, Atom::Scope scope,
                                        const Gpu& gpu) {
  const Dims weights = dims_at_max(graph[node.inputs[1]].shape);
  int64_t depth = weights[weights.size() - 2];
  if (const auto* conv = without_resampling(node.op).as<ops::Conv>()) {
    depth = element_count(std::span(weights).subspan(2)) *
            (conv->transposed ? weights[0] / conv->groups : weights[1]);
  }
  return multiplier_for(scope, node.arithmetic, depth, gpu);
}

std::optional<Needs> product_needs(const Graph& graph, const Node& node, const Target& target) {
  const auto* conv = without_resampling(node.op).as<ops::Conv>();
  if (conv == nullptr && node.op->as<ops::MatMul>() == nullptr) return std::nullopt;
  const int rank = graph[node.outputs[0]].rank();
  const std::vector<int> order = conv != nullptr ? channels_last(rank) : row_major(rank);
  std::optional<Multiplier> multiplier = multiplier_of(graph, node, Atom::Scope::kWarp, target.gpu);
  if (!multiplier) multiplier = multiplier_of(graph, node, Atom::Scope::kThread, target.gpu);

  Needs needs = {
      .outputs = {multiplier ? result_need(graph, node, multiplier->a(), order) : Need{order}}};
  if (conv != nullptr && graph[node.inputs[0]].shape[1].at_max() <= kStemChannels) return needs;
  if (multiplier) {
    needs.inputs = {in_pieces(order, multiplier->a())};
    if (conv != nullptr && !conv->transposed)
      needs.inputs.push_back(in_pieces(order, multiplier->b()));
  } else if (conv != nullptr) {
    needs.inputs = {{order}};
  }
  return needs;
}

}  // namespace tare::cuda
