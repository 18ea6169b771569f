// int8 weights, each to be multiplied by its output channel's scale. The epilogue does that.
#include <algorithm>
#include <cmath>
#include <map>

#include "graph/ops/elementwise.h"
#include "graph/ops/gather.h"
#include "graph/ops/reduce.h"
#include "graph/ops/reshape.h"
#include "graph/ops/transpose.h"
#include "passes/composer.h"
#include "passes/each.h"
#include "passes/views.h"
#include "passes/weights.h"

namespace tare::passes {
namespace {

// Below this many weights to a channel, their scale would take back much of the saving.
constexpr int64_t kLeastPerChannel = 32;

struct Quantised {
  ConstantPtr integers;
  ConstantPtr scale;  // broadcasts over them
};

// The two sides of a constant that is (small integers) * (scale), if it is one.
std::optional<Quantised> split_product(const Derivation& how, const Dims& dims) {
  const std::vector<Term>& terms = how.epilogue.terms;
  if (how.operands.empty() || size_of(how.operands[0]->type()) != 1 ||
      how.operands[0]->dims() != dims || terms.back().fn != Fn::kMul ||
      !is_float(terms.back().type)) {
    return {};
  }
  const Term& factor = terms[terms.back().b];
  if (factor.fn != Fn::kOperand && factor.fn != Fn::kConstant) return {};
  const ConstantPtr scale =
      factor.fn == Fn::kOperand
          ? how.operands[factor.index]
          : Constant::of(Array::of(Dims(dims.size(), 1), std::span(&factor.real, 1)));
  const Formula rest{{terms.begin(), terms.begin() + terms.back().a + 1}};
  const auto fits = [](float x) { return x >= -128 && x <= 127 && x == std::floor(x); };
  if (!all_elements(*computed(rest, how.operands, DataType::kFloat32), fits)) return {};
  return Quantised{computed(rest, how.operands, DataType::kInt8), scale};
}

std::optional<Quantised> find_quantised(const Constant& constant) {
  const Derivation* how = constant.derivation();
  if (how == nullptr) return {};
  if (how->op->as<ops::Elementwise>() != nullptr) return split_product(*how, constant.dims());
  const auto* transpose = how->op->as<ops::Transpose>();
  if (transpose == nullptr && how->op->as<ops::Reshape>() == nullptr) return {};
  std::optional<Quantised> found = find_quantised(*how->inputs[0]);
  if (!found) return {};
  auto& [integers, scale] = *found;
  if (transpose != nullptr) {
    scale = Constant::derived({how->op, {scale}}, scale->type(),
                              ops::permuted(scale->dims(), transpose->order));
  } else {
    const auto shape = reshaped_operand(to_shape(scale->dims()), to_shape(integers->dims()),
                                        to_shape(constant.dims()));
    if (!shape) return {};
    scale = reshaped(scale, dims_at_max(*shape));
  }
  integers = Constant::derived({how->op, {integers}}, DataType::kInt8, constant.dims());
  return found;
}

// As int8 with one scale for each channel, if the model has them so.
std::optional<Quantised> as_in_the_model(const Weights& weights) {
  const std::optional<Quantised> found = find_quantised(*weights.constant);
  if (!found) return {};
  const auto shape =
      reshaped_operand(to_shape(found->scale->dims()), to_shape(weights.constant->dims()),
                       to_shape(weights.grouped));
  if (!shape || (*shape)[0] * (*shape)[1] * (*shape)[3] != 1) return {};
  const Array given = found->scale->read().converted(DataType::kFloat32);
  const Array scale(DataType::kFloat32, {weights.channels});
  for (int64_t i = 0; i < scale.count(); ++i)
    scale.as<float>()[i] = given.as<float>()[i % given.count()];
  return Quantised{found->integers, Constant::of(scale)};
}

// Symmetric: each channel's largest weight becomes 127 or -127.
std::optional<Quantised> rounded(const Weights& weights) {
  const int64_t count = element_count(weights.grouped);
  if (!is_float(weights.constant->type()) || count < kLeastPerChannel * weights.channels) return {};
  Formula size;
  size.apply(Fn::kAbs, size.operand(0));
  const Derivation largest{
      make_op<ops::Reduce>({ops::Reduce::Kind::kMax, {1, 3}}),
      {computed(size, {reshaped(weights.constant, weights.grouped)}, DataType::kFloat32)}};
  const Array scale =
      Constant::derived(largest, DataType::kFloat32, {weights.grouped[0], 1, weights.grouped[2], 1})
          ->read();
  for (float& x : scale.as<float>()) {
    if (!std::isfinite(x)) return {};
    x = std::isnormal(x / 127) ? x / 127 : 1;
  }
  Formula nearest;
  const int weight = nearest.operand(0);
  nearest.apply(Fn::kRound, nearest.apply(Fn::kDiv, weight, nearest.operand(1)));
  return Quantised{by_channel(weights, nearest, scale, DataType::kInt8), Constant::of(scale)};
}

// A table from which whole rows are picked is weights with a channel for each row.
std::optional<Weights> table_of(const Editor& editor, const Node& node) {
  const auto* gather = node.op->as<ops::Gather>();
  if (gather == nullptr || gather->elements || gather->axis != 0) return {};
  const Value& table = editor[node.inputs[0]];
  if (!table.constant || table.rank() != 2 ||
      element_count(table.constant->dims()) <= Constant::kSmall)
    return {};
  const Dims& dims = table.constant->dims();
  return Weights{node.inputs[0], table.constant, table.name, dims[0], -1, {1, 1, dims[0], dims[1]}};
}

// Gives each layer int8 weights where `convert` has some. Layers that shared weights still do.
class Narrower {
 public:
  using Convert = std::optional<Quantised> (*)(const Weights&);
  explicit Narrower(Convert convert) : convert_(convert) {}

  Replacement operator()(Editor& editor, const Node& node) {
    const std::optional<Weights> table = table_of(editor, node);
    const std::optional<Weights> weights = table ? table : weights_of(editor, node);
    if (!weights) return {};
    const auto [entry, is_new] = known_.try_emplace({weights->id, weights->grouped});
    if (is_new) entry->second = add(editor, node, *weights, table.has_value());
    if (!entry->second) return {};
    auto [integers, scale] = *entry->second;

    std::vector<ValueId> inputs = node.inputs;
    inputs[table ? 0 : 1] = integers;
    if (table) scale = editor.add({node.op, {scale, node.inputs[1]}});
    Composer composer(editor);
    const int result = table ? composer.cast(composer.result(DataType::kInt8), DataType::kFloat32)
                             : composer.result();
    const int scaled = composer.apply(Fn::kMul, result, composer.operand(scale));
    const int last = composer.epilogue_of(node, [&](int, const Term& term) {
      return term.fn == Fn::kResult ? std::optional(scaled) : std::nullopt;
    });
    const std::optional<Node> narrow = composer.finish(node.op, inputs, last);
    return narrow ? Replacement(editor.add(*narrow)) : std::nullopt;
  }

 private:
  using Pair = std::optional<std::pair<ValueId, ValueId>>;

  Pair add(Editor& editor, const Node& node, const Weights& weights, bool is_table) const {
    const std::optional<Quantised> found = convert_(weights);
    if (!found) return {};
    const ValueId integers = editor.add_constant(found->integers, weights.name);
    const Array scale = found->scale->read();
    const std::string name = weights.name + ".scale";
    return std::pair{
        integers,
        is_table ? editor.add_constant(Constant::of(scale.reshaped({weights.channels, 1})), name)
                 : add_per_channel(editor, node, weights, scale, name)};
  }

  Convert convert_;
  std::map<std::pair<ValueId, Dims>, Pair> known_;
};

}  // namespace

void keep_quantised(Graph& graph) { Editor::sweep(graph, Editor::once(Narrower(as_in_the_model))); }

void quantise_weights(Graph& graph, const PassOptions& options) {
  Narrower narrow(rounded);
  Editor::sweep(graph, Editor::once([&](Editor& editor, const Node& node) {
                  return keeps_fp32(node, options) ? std::nullopt : narrow(editor, node);
                }));
}

}  // namespace tare::passes
