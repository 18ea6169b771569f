#include "import/flow/body_builder.h"

#include <algorithm>
#include <map>

#include "import/views.h"

namespace tare::lower {

bool BodyBuilder::is_local(const Dim& dim) const {
  const std::vector<int> used = dim.symbols();
  return !used.empty() && used.back() >= first_symbol_;
}

Expr BodyBuilder::input(const TensorType& type) {
  graph_.values.push_back({type});
  inputs_.push_back(static_cast<ValueId>(graph_.values.size()) - 1);
  return composer_.value(inputs_.back());
}

void BodyBuilder::lead_with(int64_t integers) {
  for (int64_t i = 0; i < integers; ++i) input({DataType::kInt64, {}});
  std::rotate(inputs_.begin(), inputs_.end() - integers, inputs_.end());
}

void BodyBuilder::compose(const std::function<void()>& add_nodes) {
  const std::string layer = composer_.layer;
  const size_t nodes = graph_.nodes.size();
  const size_t requirements = graph_.requirements.size();
  const size_t counts = graph_.counts.size();
  const Status status = guarded(add_nodes);
  composer_.layer = layer;
  requirements_.insert(requirements_.end(), graph_.requirements.begin() + requirements,
                       graph_.requirements.end());
  graph_.requirements.resize(requirements);
  graph_.counts.resize(counts);
  const std::vector<Node> added(graph_.nodes.begin() + nodes, graph_.nodes.end());
  graph_.nodes.resize(nodes);
  for (const Node& node : added) {
    nodes_.push_back(node);
    if (!needs_nothing(node)) continue;
    graph_.nodes.push_back(node);
    spelled_out_.insert(node.outputs.begin(), node.outputs.end());
  }
  unwrap(status);
}

ops::Body BodyBuilder::finish(const Exprs& results, Node& outer) {
  std::vector<ValueId> outputs;
  compose([&] {
    for (const Expr& result : results) outputs.push_back(result.id());
  });
  auto body = std::make_shared<Graph>();
  body->symbols = graph_.symbols;
  body->requirements = requirements_;
  std::map<ValueId, ValueId> numbers;
  const auto define = [&](ValueId id) {
    body->values.push_back(graph_[id]);
    return numbers[id] = static_cast<ValueId>(body->values.size()) - 1;
  };
  const auto take_in = [&](ValueId id) {
    body->inputs.push_back({fmt::format("input {}", body->inputs.size()), define(id)});
  };
  const auto read = [&](ValueId id) {
    if (numbers.contains(id)) return numbers[id];
    if (graph_[id].constant) return define(id);
    take_in(id);
    outer.inputs.push_back(id);
    return numbers[id];
  };
  for (const ValueId id : inputs_) take_in(id);
  std::set<std::string> named(outer.sources.begin(), outer.sources.end());
  for (Node node : nodes_) {
    for (ValueId& id : node.inputs) id = read(id);
    for (ValueId& id : node.operands) id = read(id);
    for (ValueId& id : node.outputs) id = define(id);
    for (const std::string& source : node.sources) {
      if (named.insert(source).second) outer.sources.push_back(source);
    }
    body->nodes.push_back(std::move(node));
  }
  for (const ValueId id : outputs) {
    body->outputs.push_back({fmt::format("output {}", body->outputs.size()), read(id)});
  }
  return body;
}

// Such a node may spell out a symbolic tensor from around the body, which will not be spelled out
// again. So it stays there too, mostly as dead code.
bool BodyBuilder::needs_nothing(const Node& node) const {
  if (node.op->is_control()) return false;
  Shape dims = node.op->signature() + graph_[node.outputs[0]].shape;
  for (const Term& term : node.epilogue.terms) dims.push_back(term.integer);
  const auto is_free = [&](ValueId id) { return graph_[id].constant || spelled_out_.contains(id); };
  return std::all_of(node.inputs.begin(), node.inputs.end(), is_free) &&
         std::all_of(node.operands.begin(), node.operands.end(), is_free) &&
         std::none_of(dims.begin(), dims.end(), [&](const Dim& dim) { return is_local(dim); });
}

}  // namespace tare::lower
