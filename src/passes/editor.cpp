#include "passes/editor.h"

#include <algorithm>
#include <utility>

#include "graph/ops/quantise.h"
#include "passes/each.h"

namespace tare::passes {

std::vector<ValueId> values_read(const Node& node) {
  std::vector<ValueId> ids = node.inputs;
  ids.insert(ids.end(), node.operands.begin(), node.operands.end());
  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

Editor::Editor(Graph& graph) : graph_(graph), facts_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId id : values_read(node)) ++facts_[id].readers;
  }
  for (const Graph::Port& port : graph.outputs) ++facts_[port.value].readers;
}

void Editor::sweep(Graph& graph, const Rule& rule) {
  Editor editor(graph);
  for (Node& node : std::exchange(graph.nodes, {})) editor.visit(std::move(node), rule);
  for (Graph::Port& port : graph.outputs) port.value = editor.current(port.value);
  for (Node& node : editor.nodes_) graph.nodes.push_back(std::move(node));
  remove_dead_code(graph);
}

Editor::Rule Editor::once(Rule rule) {
  return [rule = std::move(rule), last = Replacement()](Editor& editor, const Node& node) mutable {
    return last = last == node.outputs[0] ? std::nullopt : rule(editor, node);
  };
}

ValueId Editor::current(ValueId id) const {
  while (facts_[id].successor >= 0) id = facts_[id].successor;
  return id;
}

Node* Editor::append(Node node) {
  Node* added = &nodes_.emplace_back(std::move(node));
  for (const ValueId id : added->outputs) {
    facts_[id].producer = added;
    facts_[id].position = nodes_.size();
  }
  return added;
}

void Editor::visit(Node node, const Rule& rule) {
  for (ValueId& id : node.inputs) id = current(id);
  for (ValueId& id : node.operands) id = current(id);
  const Node* seen = append(std::move(node));
  while (seen != nullptr && seen->outputs.size() == 1) {
    const size_t first_added = nodes_.size();
    const auto first_new = static_cast<ValueId>(graph_.values.size());
    const Replacement value = rule(*this, *seen);
    if (!value) return;
    const bool is_new = *value >= first_new && producer(*value) != nullptr;
    if (is_new) {
      graph_[*value].name = graph_[seen->outputs[0]].name;
      graph_[*value].type = graph_[seen->outputs[0]].type;
    }
    replace(*seen, *value, first_added);
    seen = is_new ? facts_[*value].producer : nullptr;
  }
}

void Editor::replace(const Node& node, ValueId value, size_t first_added) {
  Facts& old = facts_[node.outputs[0]];
  facts_[value].readers += std::exchange(old.readers, 0);
  old.successor = value;
  const std::vector<std::string> sources = release(node);
  for (size_t i = first_added; i < nodes_.size(); ++i) {
    if (nodes_[i].sources.empty()) nodes_[i].sources = sources;
  }
}

// Stops counting the node as a reader, and those that only it needed. Gives their sources, with
// the layer that does the real work first.
std::vector<std::string> Editor::release(const Node& node) {
  std::vector<const Node*> dead = {&node};
  for (size_t i = 0; i < dead.size(); ++i) {
    for (const ValueId id : values_read(*dead[i])) {
      const Node* maker = producer(id);
      if (--facts_[id].readers == 0 && maker != nullptr && maker->outputs.size() == 1) {
        dead.push_back(maker);
      }
    }
  }
  std::reverse(dead.begin(), dead.end());
  const auto works = [](const Node* one) {
    return !one->inputs.empty() && !one->op->is_view() && one->op->as<ops::Quantise>() == nullptr &&
           one->op->as<ops::Dequantise>() == nullptr;
  };
  const auto host = std::find_if(dead.begin(), dead.end(), works);
  if (host != dead.end()) std::rotate(dead.begin(), host, host + 1);
  std::vector<std::string> sources;
  for (const Node* one : dead) {
    if (one->op->is_view() && one != &node) continue;
    for (const std::string& source : one->sources) {
      if (std::count(sources.begin(), sources.end(), source) == 0) sources.push_back(source);
    }
  }
  return sources;
}

ValueId Editor::add(Node node, std::optional<DataType> type) {
  const ValueId id = graph_.add(std::move(node));
  facts_.resize(graph_.values.size());
  if (graph_.nodes.empty()) return id;  // it was folded
  if (type) graph_[id].type = *type;
  append(std::move(graph_.nodes.back()));
  graph_.nodes.clear();
  for (const ValueId read : values_read(nodes_.back())) ++facts_[read].readers;
  return id;
}

void Editor::name(ValueId id, const std::string& name) {
  if (graph_[id].name.empty()) graph_[id].name = name;
}

ValueId Editor::add_constant(ConstantPtr constant, std::string name) {
  facts_.emplace_back();
  return graph_.add_constant(std::move(constant), std::move(name));
}

}  // namespace tare::passes
