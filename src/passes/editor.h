// Rewriting a graph in one sweep over its nodes, so that a pass takes time in proportion to them.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "graph/graph.h"

namespace tare::passes {

using Replacement = std::optional<ValueId>;

class Editor {
 public:
  // Looks at a node with one output, and at those before it. It may add nodes, and give a value to
  // stand for that output. A new value takes over its name and type, and the rule sees it in turn.
  using Rule = std::function<Replacement(Editor&, const Node&)>;
  static void sweep(Graph& graph, const Rule& rule);
  // The same rule, but blind to its own replacements.
  static Rule once(Rule rule);

  // Adding a node or a constant invalidates these references, but not pointers to nodes.
  const Value& operator[](ValueId id) const { return graph_[id]; }
  Shape shape(ValueId id) const { return graph_[id].shape; }
  const Node* producer(ValueId id) const { return facts_[id].producer; }
  // The producer, if it is a T with no epilogue.
  template <class T>
  const Node* plain(ValueId id) const {
    const Node* node = producer(id);
    return node != nullptr && node->epilogue.empty() && node->op->as<T>() != nullptr ? node
                                                                                     : nullptr;
  }
  // Later producers have greater positions.
  size_t position(ValueId id) const { return facts_[id].position; }
  // Whether only one node reads the value, and it is no output.
  bool has_one_reader(ValueId id) const { return facts_[id].readers == 1; }

  // A node without sources gets those of the nodes that the replacement makes unnecessary.
  ValueId add(Node node, std::optional<DataType> type = {});
  ValueId add_constant(ConstantPtr constant, std::string name);
  // Names a value, unless it has a name.
  void name(ValueId id, const std::string& name);

 private:
  struct Facts {
    Node* producer = nullptr;
    size_t position = 0;
    int readers = 0;
    ValueId successor = -1;
  };

  explicit Editor(Graph& graph);
  Node* append(Node node);
  void visit(Node node, const Rule& rule);
  void replace(const Node& node, ValueId value, size_t first_added);
  std::vector<std::string> release(const Node& node);
  ValueId current(ValueId id) const;

  Graph& graph_;
  std::deque<Node> nodes_;
  std::vector<Facts> facts_;
};

// Its inputs and operands, each once.
std::vector<ValueId> values_read(const Node& node);

}  // namespace tare::passes
