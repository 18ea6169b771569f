#include "passes/quantised/narrow.h"

#include "graph/ops/block_matmul.h"
#include "graph/ops/conv.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reduce.h"
#include "graph/rules.h"
#include "passes/each.h"
#include "passes/views.h"

namespace tare::passes {
namespace {

// Below this many weights to a channel, their scale would take back much of the saving.
constexpr int64_t kLeastPerChannel = 32;

// A constant repeated along its axes of extent 1.
ConstantPtr repeated(const ConstantPtr& constant, const Dims& dims, DataType type) {
  if (!constant || (constant->dims() == dims && constant->type() == type)) return constant;
  Formula copy;
  copy.operand(0, constant->type());
  return Constant::derived({make_op<ops::Elementwise>({to_shape(dims)}), {}, copy, {constant}},
                           type, dims);
}

// The sums of what each output channel reads: the product with weights that are all 1.
ValueId add_input_sums(Editor& editor, const Node& node, const Weights& weights) {
  Dims dims = weights.constant->dims();
  const auto* conv = node.op->as<ops::Conv>();
  if (conv == nullptr) {
    dims.back() = 1;
  } else if (conv->groups == 1) {
    dims[conv->transposed ? 1 : 0] = 1;
  }
  const float one = 1;
  const ConstantPtr ones = repeated(
      Constant::of(Array::of(Dims(dims.size(), 1), std::span(&one, 1))), dims, DataType::kInt8);
  return editor.add({node.op, {node.inputs[0], editor.add_constant(ones, weights.name + ".ones")}},
                    DataType::kFloat32);
}

// Two int4 of a row in each byte, the first in its low half, each 8 more than its value.
ConstantPtr paired(const ConstantPtr& table) {
  const Dims pairs = {table->dims()[0], table->dims()[1] / 2, 2};
  Formula half;
  const int value = half.apply(
      Fn::kAdd, half.cast(half.operand(0, DataType::kInt4), DataType::kInt64), half.integer(8));
  const int place = half.position(2);
  half.apply(Fn::kShiftLeft, value, half.apply(Fn::kMul, place, half.integer(4)));
  const Derivation sum{make_op<ops::Reduce>({ops::Reduce::Kind::kSum, {2}}),
                       {computed(half, {reshaped(table, pairs)}, DataType::kUint8)}};
  return reshaped(Constant::derived(sum, DataType::kUint8, {pairs[0], pairs[1], 1}),
                  {pairs[0], pairs[1]});
}

// The table of a Gather that picks whole rows, if it is large enough to matter.
ConstantPtr table_of(const Editor& editor, const Node& node) {
  const auto* gather = node.op->as<ops::Gather>();
  if (gather == nullptr || gather->elements || gather->axis != 0) return nullptr;
  const ConstantPtr& table = editor[node.inputs[0]].constant;
  const bool suits = table && table->dims().size() == 2 &&
                     wide(table->type()) == DataType::kFloat32 &&
                     element_count(table->dims()) > Constant::kSmall;
  return suits ? table : nullptr;
}

bool is_matrix_product(const Node& node, const Weights& weights) {
  return node.op->as<ops::MatMul>() != nullptr && weights.constant->dims().size() == 2;
}

Replacement keep_weights(Narrower& narrow, Editor& editor, const Node& node) {
  if (const ConstantPtr table = table_of(editor, node)) {
    return narrow.table(editor, node, [&] { return quantised_form(*table); });
  }
  const std::optional<Weights> weights = weights_of(editor, node);
  if (!weights || !is_float(weights->constant->type())) return {};
  const bool is_matrix = is_matrix_product(node, *weights);
  const Replacement narrowed = narrow.by_channel(editor, node, *weights, [&]() -> Narrower::Form {
    Narrower::Form form = form_by_channel(*weights);
    if (!form || form->integers->type() != DataType::kInt4) return form;
    if (is_matrix) return {};
    form->integers = repeated(form->integers, form->integers->dims(), DataType::kInt8);
    return form;
  });
  if (narrowed || !is_matrix) return narrowed;
  return narrow.in_blocks(editor, node, [&] { return quantised_form(*weights->constant); });
}

// Four bits are for matrices and tables that blocks divide; all else gets eight.
Replacement round_weights(Narrower& narrow, Editor& editor, const Node& node, DataType type) {
  const bool takes_four = type == DataType::kInt4;
  if (const ConstantPtr table = table_of(editor, node)) {
    const Dims& dims = table->dims();
    return narrow.table(editor, node, [&]() -> Narrower::Form {
      if (Narrower::Form form = takes_four ? rounded_in_blocks(table, 1) : std::nullopt)
        return form;
      if (dims[1] < kLeastPerChannel) return {};
      const Narrower::Form form = rounded_by_channel(
          {-1, table, "", dims[0], -1, {1, 1, dims[0], dims[1]}}, DataType::kInt8);
      if (!form) return {};
      return QuantisedWeights{
          form->integers, reshaped(form->steps, {dims[0], 1}), nullptr, {1, dims[1]}};
    });
  }
  const std::optional<Weights> weights = weights_of(editor, node);
  if (!weights || size_of(weights->constant->type()) == 1 ||
      element_count(weights->grouped) < kLeastPerChannel * weights->channels)
    return {};
  if (takes_four && is_matrix_product(node, *weights)) {
    const Replacement narrowed =
        narrow.in_blocks(editor, node, [&] { return rounded_in_blocks(weights->constant, 0); });
    if (narrowed) return narrowed;
  }
  return narrow.by_channel(editor, node, *weights,
                           [&] { return rounded_by_channel(*weights, DataType::kInt8); });
}

}  // namespace

Replacement with_result(Editor& editor, const Node& node, const OpPtr& op,
                        const std::vector<ValueId>& inputs,
                        const std::function<int(Composer&)>& result) {
  const TensorType output = editor[node.outputs[0]];
  const auto finished = [&](Composer& composer, int value) {
    return composer.epilogue_of(node, [&](int, const Term& term) {
      return term.fn == Fn::kResult ? std::optional(value) : std::nullopt;
    });
  };
  Composer composer(editor);
  const int value = result(composer);
  if (const std::optional<Node> whole = composer.finish(op, inputs, finished(composer, value))) {
    return editor.add(*whole, output.type);
  }
  const ValueId plain = editor.add(composer.finish(op, inputs, value).value(), DataType::kFloat32);
  Composer rest(editor);
  const std::optional<Node> after = rest.finish(make_op<ops::Elementwise>({output.shape}), {},
                                                finished(rest, rest.operand(plain)));
  return after ? Replacement(editor.add(*after, output.type)) : std::nullopt;
}

Narrower::Parts Narrower::parts(Editor& editor, const Key& key, const std::function<Form()>& form) {
  const auto [entry, is_new] = known_.try_emplace(key);
  const Form found = is_new ? form() : std::nullopt;
  if (!found) return entry->second;
  const std::string name = editor[key.first].name;
  return entry->second = {editor.add_constant(found->integers, name),
                          editor.add_constant(found->steps, name + ".scale"),
                          found->zeros ? editor.add_constant(found->zeros, name + ".zero") : -1,
                          found->blocks.empty() ? 0 : found->blocks[0]};
}

Replacement Narrower::by_channel(Editor& editor, const Node& node, const Weights& weights,
                                 const std::function<Form()>& form) {
  const Parts found = parts(editor, {weights.id, weights.grouped}, [&] {
    Form flat = form();
    if (!flat) return flat;
    Dims dims(editor[node.outputs[0]].rank(), 1);
    dims[weights.channel_axis] = weights.channels;
    for (ConstantPtr* part : {&flat->steps, &flat->zeros}) {
      if (*part) *part = Constant::of((*part)->read().reshaped(dims));
    }
    return flat;
  });
  if (found.integers < 0) return {};
  const ValueId sums = found.zeros < 0 ? -1 : add_input_sums(editor, node, weights);
  return with_result(editor, node, node.op, {node.inputs[0], found.integers}, [&](Composer& f) {
    int value = f.result();
    if (sums >= 0)
      value = f.apply(Fn::kSub, value, f.apply(Fn::kMul, f.operand(sums), f.operand(found.zeros)));
    return f.apply(Fn::kMul, value, f.operand(found.steps));
  });
}

Replacement Narrower::in_blocks(Editor& editor, const Node& node,
                                const std::function<Form()>& form) {
  constexpr int64_t kLeastBlock = 8;  // else the steps outweigh the saving
  const Parts found = parts(editor, {node.inputs[1], {}}, [&]() -> Form {
    Form blocked = form();
    if (!blocked || is_float(blocked->integers->type()) || blocked->blocks[0] < kLeastBlock)
      return {};
    const Dims counts = {blocked->steps->dims()[0], blocked->integers->dims()[1]};
    if (blocked->blocks[1] != 1 && blocked->steps->dims()[1] != 1) return {};
    for (ConstantPtr* part : {&blocked->steps, &blocked->zeros}) {
      if (*part) *part = repeated(*part, counts, (*part)->type());
    }
    return blocked;
  });
  if (found.integers < 0) return {};
  Node blocked = {make_op<ops::BlockMatMul>({found.block}),
                  {node.inputs[0], found.integers, found.steps},
                  node.epilogue,
                  node.operands};
  if (found.zeros >= 0) blocked.inputs.push_back(found.zeros);
  return editor.add(blocked, editor[node.outputs[0]].type);
}

// The rows are seen as [indices..., blocks, bytes of a block, integers of a byte].
Replacement Narrower::table(Editor& editor, const Node& node, const std::function<Form()>& form) {
  const Dims dims = editor[node.inputs[0]].constant->dims();
  const Shape indices = editor.shape(node.inputs[1]);
  if (indices.size() + 3 > kMaxRank) return {};
  const Parts found = parts(editor, {node.inputs[0], {0}}, [&]() -> Form {
    Form rows = form();
    if (!rows || (rows->blocks[0] != 1 && rows->steps->dims()[0] != 1)) return {};
    const int64_t block = std::min(rows->blocks[1], dims[1]);
    if (dims[1] % block != 0) return {};
    if (rows->integers->type() == DataType::kInt4) {
      rows->integers =
          block % 2 == 0 ? paired(rows->integers) : repeated(rows->integers, dims, DataType::kInt8);
    }
    return rows;
  });
  if (found.integers < 0) return {};
  const int64_t blocks = editor[found.steps].shape[1].constant();
  const int64_t bytes = editor[found.integers].shape[1].constant();
  const auto dequantise = [&](Composer& f, int integer, const auto& operand_for) {
    int value = f.cast(integer, DataType::kFloat32);
    if (found.zeros >= 0)
      value =
          f.apply(Fn::kSub, value, f.cast(f.operand(operand_for(found.zeros)), DataType::kFloat32));
    return f.apply(Fn::kMul, value, f.operand(operand_for(found.steps)));
  };
  const auto picked = [&](ValueId id, const Shape& inner) {
    if (editor[id].shape[0] == 1)
      return reshaped(editor, id, joined(Shape(indices.size(), 1), inner));
    return reshaped(editor, editor.add({node.op, {id, node.inputs[1]}}), joined(indices, inner));
  };
  const DataType type = editor[found.integers].type;
  if (bytes == dims[1] && (blocks == 1 || blocks == bytes)) {
    return with_result(editor, node, node.op, {found.integers, node.inputs[1]}, [&](Composer& f) {
      return dequantise(f, f.result(type), [&](ValueId id) { return picked(id, {blocks}); });
    });
  }

  const Shape split = joined(indices, Shape{blocks, bytes / blocks, dims[1] / bytes});
  Composer f(editor);
  int integer = f.operand(picked(found.integers, {blocks, bytes / blocks, 1}));
  if (bytes < dims[1]) {
    const int place = f.add(
        {.fn = Fn::kIndex, .type = DataType::kInt64, .index = static_cast<int>(split.size()) - 1});
    integer = f.apply(Fn::kShiftRight, f.cast(integer, DataType::kInt32),
                      f.apply(Fn::kMul, place, f.integer(4)));
    integer = f.apply(Fn::kSub, f.apply(Fn::kAnd, integer, f.integer(15)), f.integer(8));
  }
  const int value = dequantise(f, integer, [&](ValueId id) { return picked(id, {blocks, 1, 1}); });
  const TensorType output = editor[node.outputs[0]];
  const DataType real = node.epilogue.empty() ? output.type : DataType::kFloat32;
  const ValueId rows = reshaped(
      editor, editor.add(f.finish(make_op<ops::Elementwise>({split}), {}, value).value(), real),
      output.shape);
  if (node.epilogue.empty()) return rows;
  return with_result(editor, node, make_op<ops::Elementwise>({output.shape}), {},
                     [&](Composer& rest) { return rest.operand(rows); });
}

void keep_quantised(Graph& graph) {
  Narrower narrow;
  Editor::sweep(graph, Editor::once([&](Editor& editor, const Node& node) {
                  return keep_weights(narrow, editor, node);
                }));
}

void quantise_weights(Graph& graph, const PassOptions& options) {
  Narrower narrow;
  Editor::sweep(graph, Editor::once([&](Editor& editor, const Node& node) {
                  return keeps_fp32(node, options)
                             ? std::nullopt
                             : round_weights(narrow, editor, node, options.weight_type.value());
                }));
}

}  // namespace tare::passes
