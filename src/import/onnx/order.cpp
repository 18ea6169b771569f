#include "import/onnx/order.h"

#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace tare::onnx {

Names reads_of(const Node& node) {
  Names reads(node.inputs.begin(), node.inputs.end());
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    const Body& body = *attribute.graph;
    std::unordered_set<std::string_view> own;
    for (const Port& port : body.inputs) own.insert(port.name);
    for (const TensorProto& tensor : body.initializers) own.insert(tensor.name);
    for (const Node& inner : body.nodes) own.insert(inner.outputs.begin(), inner.outputs.end());
    const auto read = [&](std::string_view name) {
      if (!own.contains(name)) reads.push_back(name);
    };
    for (const Node& inner : body.nodes) {
      for (const std::string_view name : reads_of(inner)) read(name);
    }
    for (const Port& port : body.outputs) read(port.name);
  }
  return reads;
}

namespace {

// Depth first, on a stack of its own, since a chain may be a million nodes long.
std::vector<size_t> order_of(const std::vector<Node>& nodes) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].outputs) {
      if (!name.empty()) producers.try_emplace(name, i);
    }
  }
  std::vector<size_t> order;
  std::vector<bool> seen(nodes.size());
  std::vector<std::pair<size_t, Names>> waiting;  // each with what it has yet to look for
  const auto visit = [&](size_t node) {
    if (seen[node]) return;
    seen[node] = true;
    waiting.emplace_back(node, reads_of(nodes[node]));
  };
  for (size_t next = 0; next < nodes.size(); ++next) {
    for (visit(next); !waiting.empty();) {
      auto& [node, names] = waiting.back();
      if (names.empty()) {
        order.push_back(node);
        waiting.pop_back();
        continue;
      }
      const auto producer = producers.find(names.back());
      names.pop_back();
      if (producer != producers.end()) visit(producer->second);
    }
  }
  return order;
}

}  // namespace

void put_in_order(Body& body) {
  std::vector<Node> nodes;
  nodes.reserve(body.nodes.size());
  for (const size_t index : order_of(body.nodes)) nodes.push_back(std::move(body.nodes[index]));
  body.nodes = std::move(nodes);
}

}  // namespace tare::onnx
