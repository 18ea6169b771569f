#include "cuda/ops/gemm/resampled_conv.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cuda/ops/gemm/product_needs.h"
#include "cuda/ops/gemm/stem/mma_stem.h"
#include "cuda/ops/needs.h"
#include "graph/ops/conv.h"
#include "graph/ops/pool.h"
#include "graph/ops/resize.h"

namespace tare::cuda {
namespace {

// Whether the epilogue is the same at every position.
bool is_uniform(const Graph& graph, const Node& node) {
  const auto by_channel = [&](ValueId id) {
    return element_count(graph[id].shape) == graph[id].shape[1];
  };
  const std::vector<Term>& terms = node.epilogue.terms;
  return std::all_of(node.operands.begin(), node.operands.end(), by_channel) &&
         std::none_of(terms.begin(), terms.end(), [](auto& term) { return term.fn == Fn::kIndex; });
}

// Whether the epilogue rises with the result, and so commutes with a maximum.
bool keeps_order(const Graph& graph, const Node& node) {
  const std::vector<Term>& terms = node.epilogue.terms;
  const auto is_positive = [&](const Term& term) {
    if (term.fn != Fn::kOperand) return term.fn == Fn::kConstant && term.real >= 0;
    const ConstantPtr& constant = graph[node.operands[term.index]].constant;
    if (!constant) return false;
    const Array values = constant->read().converted(DataType::kFloat32);
    return std::ranges::all_of(values.as<float>(), [](float x) { return x >= 0; });
  };
  std::vector<bool> varies;
  for (const Term& term : terms) {
    const int arguments[] = {term.a, term.b, term.c};
    const bool any =
        std::any_of(arguments, arguments + arity(term.fn), [&](int i) { return varies[i]; });
    varies.push_back(any || term.fn == Fn::kResult);
    const bool scales = (term.fn == Fn::kMul || term.fn == Fn::kDiv || term.fn == Fn::kLeaky) &&
                        is_positive(terms[term.b]);
    const bool rises = term.fn == Fn::kAdd || term.fn == Fn::kMin || term.fn == Fn::kMax ||
                       term.fn == Fn::kSigmoid || term.fn == Fn::kTanh ||
                       term.fn == Fn::kQuantise || (term.fn == Fn::kCast && is_float(term.type)) ||
                       scales;
    if (any && !rises) return false;
  }
  return true;
}

// Whether tiles of 8 x 8 pixels, which cannot split their sums, are as good as any for this layer.
bool suits_patches(const Shape& y, const Gpu& gpu) {
  const double wide = y.back().at_usual();
  const double high = y[y.size() - 2].at_usual();
  const double waste = std::ceil(wide / 8) * std::ceil(high / 8) * 64 / (wide * high);
  return waste <= 1.1 && element_count(y).at_usual() >= int64_t{128} * 128 * gpu.multiprocessors;
}

// Whether it has a tactic for the pair, and for every stripe of it.
bool wgmma_takes(const Graph& graph, const Node& first, const Op& second, const Target& target) {
  const ops::Conv& conv = *first.op->as<ops::Conv>();
  const Shape& y = graph[first.outputs[0]].shape;
  const auto is_compact = [](const ops::Sliding& s) { return s.stride == 1 && s.reach() <= 5; };
  const std::optional<Multiplier> multiplier =
      multiplier_of(graph, first, Atom::Scope::kWarpgroup, target.gpu);
  const DataType weights = graph[first.inputs[1]].type;
  if (!multiplier || (weights != multiplier->b() &&
                      (weights != DataType::kInt8 || multiplier->b() != DataType::kFloat16))) {
    return false;
  }
  if (conv.transposed || conv.groups != 1 || conv.axes.size() < 2 ||
      !std::all_of(conv.axes.begin(), conv.axes.end(), is_compact) ||
      !graph[first.inputs[1]].constant ||
      graph[first.inputs[0]].shape[1].at_max() <= kStemChannels || element_count(y).lowest() < 1 ||
      element_count(y).highest() >= INT32_MAX / 2) {
    return false;
  }
  if (const auto* pool = second.as<ops::Pool>()) {
    const auto is_paired = [](const ops::Sliding& s) {
      return s.size == s.stride && s.size <= 2 && s.dilation == 1 && s.pad_begin == 0 &&
             s.pad_end == 0;
    };
    return pool->kind == ops::Pool::Kind::kMax &&
           std::all_of(pool->axes.begin(), pool->axes.end(), is_paired) &&
           pool->axes.back().size * pool->axes[pool->axes.size() - 2].size == 4 &&
           suits_patches(y, target.gpu);
  }
  const ops::Resize& resize = *second.as<ops::Resize>();
  for (size_t i = 0; i < y.size(); ++i) {
    const ops::Sampling& s = resize.axes[i];
    const int64_t factor = i < 2 || s.step == s.unit ? 1 : 2;
    if (!s.step.is_constant() || s.unit != s.step * factor || s.size != y[i] * factor ||
        s.start.lowest() < 0 || s.start.highest() >= s.step.constant()) {
      return false;
    }
  }
  return resize.mode == ops::Resize::Mode::kNearest;
}

bool can_fuse(const Graph& graph, const Node& first, const Node& second, const Target& target,
              bool with_wgmma) {
  const auto* conv = first.op->as<ops::Conv>();
  const auto* pool = second.op->as<ops::Pool>();
  if (conv == nullptr || (pool == nullptr && second.op->as<ops::Resize>() == nullptr) ||
      !is_uniform(graph, first) || !second.epilogue.empty() || second.outputs.size() != 1 ||
      (pool != nullptr && !keeps_order(graph, first))) {
    return false;
  }
  const DataType type = graph[first.outputs[0]].type;
  const bool fits_halves = type == DataType::kFloat16 || size_of(type) == 1;
  return (pool != nullptr && fits_halves &&
          stem_can_pool(*conv, *pool, graph[first.inputs[1]].constant, first.arithmetic, target)) ||
         (with_wgmma && wgmma_takes(graph, first, *second.op, target));
}

}  // namespace

Shape ResampledConv::signature() const {
  Shape both = conv->signature();
  for (Dim& number : resampling->signature()) both.push_back(std::move(number));
  return both;
}

Shape ResampledConv::convolved(std::span<const Shape> inputs) const {
  const TensorType types[] = {{.shape = inputs[0]}, {.shape = inputs[1]}};
  Requirements ignored;
  return conv->infer(types, ignored)[0].shape;
}

std::vector<TensorType> ResampledConv::infer(std::span<const TensorType> inputs,
                                             Requirements& require) const {
  return resampling->infer(conv->infer(inputs, require), require);
}

void ResampledConv::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                              SymbolValues symbols) const {
  const Shape shapes[] = {to_shape(inputs[0].dims()), to_shape(inputs[1].dims())};
  const Array between[] = {Array(DataType::kFloat32, dims_at(convolved(shapes), symbols))};
  conv->reference(inputs, between, symbols);
  resampling->reference(between, outputs, symbols);
}

std::optional<Tile> ResampledConv::tile(std::span<const Shape> inputs, const Shape& output,
                                        const Box& window) const {
  const Shape between[] = {convolved(inputs)};
  const std::optional<Tile> last = resampling->tile(between, output, window);
  std::optional<Tile> first = last ? conv->tile(inputs, between[0], last->inputs[0]) : std::nullopt;
  if (first) first->op = make_op<ResampledConv>({first->op, last->op});
  return first;
}

double ResampledConv::flops(std::span<const Shape> inputs, const Shape& /*output*/) const {
  return conv->flops(inputs, convolved(inputs));
}

const Op& without_resampling(const OpPtr& op) {
  const auto* fused = op->as<ResampledConv>();
  return fused != nullptr ? *fused->conv : *op;
}

void fuse_resampling(Graph& graph, const Target& target, bool with_wgmma) {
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
    if (first == nullptr || readers[node.inputs[0]] != 1 ||
        !can_fuse(graph, *first, node, target, with_wgmma)) {
      continue;
    }
    first->op = make_op<ResampledConv>({first->op, std::exchange(node.op, nullptr)});
    first->outputs = node.outputs;
    first->sources.insert(first->sources.end(), node.sources.begin(), node.sources.end());
    producers[node.outputs[0]] = first;
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op == nullptr; });
}

}  // namespace tare::cuda
