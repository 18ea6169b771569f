// One wide product fills a device better than three narrow ones, and reads its input once.
#include <algorithm>
#include <map>

#include "graph/ops/attention.h"
#include "graph/ops/block_matmul.h"
#include "graph/ops/concat.h"
#include "graph/ops/matmul.h"
#include "graph/ops/slice.h"
#include "passes/each.h"
#include "passes/views.h"

namespace tare::passes {
namespace {

struct Projection {
  int input = 0;  // of the attention
  ViewChain chain = {};
  const Node* node = nullptr;
};

// All but its first input, and all its operands, are constants with a column for each of its own.
bool is_projection(const Editor& editor, const Node& node) {
  if (node.op->as<ops::MatMul>() == nullptr && node.op->as<ops::BlockMatMul>() == nullptr)
    return false;
  const Value& weights = editor[node.inputs[1]];
  const auto per_column = [&](ValueId id) {
    return editor[id].constant && editor[id].type == DataType::kFloat32 &&
           editor[id].shape == Shape{1, weights.shape[1]};
  };
  const auto is_position = [](const Term& term) { return term.fn == Fn::kIndex; };
  // Shared weights would be stored again.
  return weights.constant && weights.rank() == 2 && editor.has_one_reader(node.inputs[1]) &&
         std::all_of(node.operands.begin(), node.operands.end(), per_column) &&
         std::none_of(node.epilogue.terms.begin(), node.epilogue.terms.end(), is_position);
}

std::optional<Projection> projection_behind(const Editor& editor, const Node& attention,
                                            int input) {
  if (std::count(attention.inputs.begin(), attention.inputs.end(), attention.inputs[input]) > 1)
    return {};
  const ViewChain chain = views_behind(editor, attention.inputs[input]);
  const Node* node = editor.producer(chain.source);
  if (node == nullptr || !editor.has_one_reader(chain.source) || !is_projection(editor, *node))
    return {};
  return Projection{input, chain, node};
}

Formula only_bias() {
  Formula formula;
  const int result = formula.result();
  formula.apply(Fn::kAdd, result, formula.operand(0));
  return formula;
}

// A product without a bias goes with those that have one.
bool alike(const Editor& editor, const Node& a, const Node& b) {
  const auto formula = [](const Node& node) {
    return node.epilogue.empty() ? only_bias() : node.epilogue;
  };
  const auto same_type = [&](ValueId x, ValueId y) { return editor[x].type == editor[y].type; };
  return a.inputs[0] == b.inputs[0] && formula(a) == formula(b) &&
         a.op->signature() == b.op->signature() &&
         std::equal(a.inputs.begin(), a.inputs.end(), b.inputs.begin(), b.inputs.end(),
                    same_type) &&
         editor[a.outputs[0]].type == editor[b.outputs[0]].type;
}

ValueId add_merged(Editor& editor, const std::vector<Projection>& parts) {
  const auto join = [&](const auto& part_of) {
    Node concat{make_op<ops::Concat>({1})};
    std::string name;
    for (const Projection& part : parts) {
      concat.inputs.push_back(part_of(*part.node));
      name += (name.empty() ? "" : "+") + editor[concat.inputs.back()].name;
    }
    const ValueId id = editor.add(concat);
    editor.name(id, name);
    return id;
  };
  const Node& first = *parts[0].node;
  Node merged{first.op, {first.inputs[0]}};
  for (size_t i = 1; i < first.inputs.size(); ++i) {
    merged.inputs.push_back(join([&](const Node& node) { return node.inputs[i]; }));
  }
  size_t operands = 0;
  for (const Projection& part : parts) {
    merged.sources.insert(merged.sources.end(), part.node->sources.begin(),
                          part.node->sources.end());
    if (part.node->epilogue.empty()) continue;
    merged.epilogue = part.node->epilogue;
    operands = part.node->operands.size();
  }
  for (size_t i = 0; i < operands; ++i) {
    merged.operands.push_back(join([&](const Node& node) {
      if (!node.operands.empty()) return node.operands[i];
      const Dims dims = {1, editor[node.outputs[0]].shape[1].constant()};
      return editor.add_constant(Constant::of({DataType::kFloat32, dims}), "zeros");
    }));
  }
  return editor.add(merged, editor[first.outputs[0]].type);
}

Replacement merge(Editor& editor, const Node& node) {
  if (node.op->as<ops::Attention>() == nullptr) return {};
  // The keys are in any group worth having: with the values alone, or with the queries too.
  const std::optional<Projection> keys = projection_behind(editor, node, 1);
  std::vector<Projection> parts;
  for (int input = 0; input < 3 && keys; ++input) {
    const std::optional<Projection> part = projection_behind(editor, node, input);
    if (part && alike(editor, *part->node, *keys->node)) parts.push_back(*part);
  }
  if (parts.size() < 2) return {};
  const ValueId merged = add_merged(editor, parts);
  Node attention = node;
  Box window = {{0, editor[merged].shape[0]}, {0, 0}};
  for (const Projection& part : parts) {
    window[1] = {window[1].end, window[1].end + editor[part.chain.source].shape[1]};
    const ValueId slice = editor.add(
        {.op = ops::slice_of(window), .inputs = {merged}, .sources = part.node->sources});
    editor.name(slice, editor[part.chain.source].name);
    attention.inputs[part.input] = replay(editor, part.chain, slice);
  }
  return editor.add(attention);
}

// In a decoder, norms, rotations and the cache lie between the products and their attention. So
// there, all products of one value are merged that are alike.
class Siblings {
 public:
  explicit Siblings(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (node.inputs.size() > 1 && graph[node.inputs[1]].constant)
        readers_[node.inputs[0]].push_back(node);
    }
  }

  Replacement operator()(Editor& editor, const Node& node) {
    if (!columns_.contains(node.outputs[0])) merge_group(editor, node);
    const auto found = columns_.find(node.outputs[0]);
    if (found == columns_.end()) return {};
    const auto& [merged, columns] = found->second;
    const Box window = {{0, editor[merged].shape[0]}, columns};
    return editor.add({.op = ops::slice_of(window), .inputs = {merged}, .sources = node.sources});
  }

 private:
  void merge_group(Editor& editor, const Node& node) {
    if (!is_projection(editor, node)) return;
    std::vector<Projection> parts;
    for (const Node& other : readers_[node.inputs[0]]) {
      if (!columns_.contains(other.outputs[0]) && is_projection(editor, other) &&
          alike(editor, node, other)) {
        parts.push_back({.node = &other});
      }
    }
    if (parts.size() < 2) return;
    const ValueId merged = add_merged(editor, parts);
    Range columns = {0, 0};
    for (const Projection& part : parts) {
      const ValueId output = part.node->outputs[0];
      columns = {columns.end, columns.end + editor[output].shape[1]};
      columns_[output] = {merged, columns};
    }
  }

  std::map<ValueId, std::vector<Node>> readers_;
  std::map<ValueId, std::pair<ValueId, Range>> columns_;  // by the output of a merged product
};

}  // namespace

void merge_projections(Graph& graph) {
  Editor::sweep(graph, merge);
  if (graph.decoding.is_decoder()) Editor::sweep(graph, Siblings(graph));
}

}  // namespace tare::passes
