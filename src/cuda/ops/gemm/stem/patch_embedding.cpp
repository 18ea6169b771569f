#include "cuda/ops/gemm/stem/patch_embedding.h"

#include <utility>

#include "cuda/ops/gemm/product_needs.h"
#include "cuda/ops/gemm/stem/mma_stem.h"
#include "cuda/ops/needs.h"
#include "graph/ops/conv.h"
#include "graph/ops/reshape.h"
#include "graph/ops/transpose.h"

namespace tare::cuda {
namespace {

bool embeds_patches(const Graph& graph, const Node& node, const Target& target) {
  const auto* conv = node.op->as<ops::Conv>();
  if (conv == nullptr || conv->axes.size() != 2 || conv->groups != 1 || conv->transposed) {
    return false;
  }
  const Shape& x = graph[node.inputs[0]].shape;
  const ConstantPtr& weights = graph[node.inputs[1]].constant;
  if (x[1].at_max() > kStemChannels || !weights ||
      !multiplier_of(graph, node, Atom::Scope::kWarp, target.gpu) ||
      why_no_stem(*conv, weights, node.arithmetic, target).empty()) {
    return false;
  }
  for (int i = 0; i < 2; ++i) {
    const ops::Sliding& s = conv->axes[i];
    if (s.size != s.stride || s.dilation != 1 || s.pad_begin != 0 || s.pad_end != 0 ||
        x[2 + i].divisor() % s.size != 0) {
      return false;
    }
  }
  return true;
}

void flatten(Graph& graph, Node& node, const Gpu& gpu) {
  const DataType type = multiplier_of(graph, node, Atom::Scope::kWarp, gpu).value().a();
  const auto add = [&](OpPtr op, ValueId x) {
    return graph.add({.op = std::move(op), .inputs = {x}, .sources = node.sources});
  };
  const Shape w = graph[node.inputs[1]].shape;
  const Shape y = graph[node.outputs[0]].shape;
  const Dim window = w[1] * w[2] * w[3];

  ValueId x = add(make_op<ops::Reshape>({{y[0], w[1], y[2], w[2], y[3], w[3]}}), node.inputs[0]);
  x = add(make_op<ops::Transpose>({{0, 2, 4, 1, 3, 5}}), x);
  Formula narrow;
  narrow.cast(narrow.operand(0, graph[x].type), type);
  x = graph.add_elementwise(narrow, {x}, node.sources);
  x = add(make_op<ops::Reshape>({{y[0], y[2], y[3], window}}), x);
  x = add(make_op<ops::Transpose>({{0, 3, 1, 2}}), x);

  const ValueId weights = add(make_op<ops::Reshape>({{w[0], window, 1, 1}}), node.inputs[1]);
  graph[weights].name = graph[node.inputs[1]].name;
  node.op = make_op<ops::Conv>({.axes = {{}, {}}});
  node.inputs = {x, weights};
}

}  // namespace

void flatten_patches(Graph& graph, const Target& target) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (embeds_patches(graph, node, target)) flatten(graph, node, target.gpu);
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace tare::cuda
