#include "cuda/tactics/pooled_conv.h"

#include <algorithm>
#include <utility>

#include "cuda/tactics/mma_stem.h"
#include "graph/ops/conv.h"
#include "graph/ops/pool.h"

namespace tare::cuda {
namespace {

// Whether the epilogue is one rising function for each channel, which commutes with a maximum.
bool keeps_order(const Graph& graph, const Node& node) {
  for (const ValueId id : node.operands) {
    if (element_count(graph[id].shape) != graph[id].shape[1]) return false;
  }
  const std::vector<Term>& terms = node.epilogue.terms;
  std::vector<bool> varies;
  for (const Term& term : terms) {
    if (term.fn == Fn::kIndex) return false;
    const int arguments[] = {term.a, term.b, term.c};
    const bool any =
        std::any_of(arguments, arguments + arity(term.fn), [&](int i) { return varies[i]; });
    varies.push_back(any || term.fn == Fn::kResult);
    const bool scales = (term.fn == Fn::kMul || term.fn == Fn::kLeaky) &&
                        terms[term.b].fn == Fn::kConstant && terms[term.b].real >= 0;
    const bool rises = term.fn == Fn::kAdd || term.fn == Fn::kMin || term.fn == Fn::kMax ||
                       term.fn == Fn::kSigmoid || term.fn == Fn::kTanh || scales;
    if (any && !rises) return false;
  }
  return true;
}

bool can_fuse(const Graph& graph, const Node& first, const Node& second, const Target& target) {
  const auto* conv = first.op->as<ops::Conv>();
  const auto* pool = second.op->as<ops::Pool>();
  return conv != nullptr && pool != nullptr && second.epilogue.empty() &&
         second.outputs.size() == 1 && graph[first.outputs[0]].type == DataType::kFloat16 &&
         keeps_order(graph, first) &&
         stem_can_pool(*conv, *pool, graph[first.inputs[1]].constant, target);
}

}  // namespace

Shape PooledConv::signature() const {
  Shape both = conv->signature();
  for (Dim& number : pool->signature()) both.push_back(std::move(number));
  return both;
}

Shape PooledConv::convolved(std::span<const Shape> inputs) const {
  const TensorType types[] = {{.shape = inputs[0]}, {.shape = inputs[1]}};
  Requirements ignored;
  return conv->infer(types, ignored)[0].shape;
}

std::vector<TensorType> PooledConv::infer(std::span<const TensorType> inputs,
                                          Requirements& require) const {
  return pool->infer(conv->infer(inputs, require), require);
}

void PooledConv::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                           SymbolValues symbols) const {
  const Shape shapes[] = {to_shape(inputs[0].dims()), to_shape(inputs[1].dims())};
  const Array between[] = {Array(DataType::kFloat32, dims_at(convolved(shapes), symbols))};
  conv->reference(inputs, between, symbols);
  pool->reference(between, outputs, symbols);
}

std::optional<Tile> PooledConv::tile(std::span<const Shape> inputs, const Shape& output,
                                     const Box& window) const {
  const Shape between[] = {convolved(inputs)};
  const std::optional<Tile> last = pool->tile(between, output, window);
  std::optional<Tile> first = last ? conv->tile(inputs, between[0], last->inputs[0]) : std::nullopt;
  if (first) first->op = make_op<PooledConv>({first->op, last->op});
  return first;
}

double PooledConv::flops(std::span<const Shape> inputs, const Shape& /*output*/) const {
  return conv->flops(inputs, convolved(inputs));
}

void fuse_pooling(Graph& graph, const Target& target) {
  std::vector<int> readers(graph.values.size());
  std::vector<Node*> producers(graph.values.size());
  for (const Graph::Port& port : graph.outputs) ++readers[port.value];
  for (Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) ++readers[id];
    for (const ValueId id : node.operands) ++readers[id];
    producers[node.outputs[0]] = &node;
  }
  for (Node& node : graph.nodes) {
    Node* first = node.inputs.size() == 1 ? producers[node.inputs[0]] : nullptr;
    if (first == nullptr || readers[node.inputs[0]] != 1 || !can_fuse(graph, *first, node, target))
      continue;
    first->op = make_op<PooledConv>({first->op, std::exchange(node.op, nullptr)});
    first->outputs = node.outputs;
    first->sources.insert(first->sources.end(), node.sources.begin(), node.sources.end());
    producers[node.outputs[0]] = first;
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op == nullptr; });
}

}  // namespace tare::cuda
