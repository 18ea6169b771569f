// Weighs the layouts that a value might have, by the copies that its writer and readers would need.
#pragma once

#include <span>
#include <vector>

#include "plan/lower/strides.h"

namespace tare::plan {

class Formats {
 public:
  Formats(const Graph& graph, const Backend& backend);

  // Complete: an entry for every input, operand and output. Empty for a view or a Concat.
  const Needs& needs(int node) const { return needs_[node]; }
  // The order that a value gets if only its writer and what that reads have a say.
  const std::vector<int>& natural_order(ValueId value) const { return natural_[value]; }

  // The cheapest format for a buffer of the value's own. `order` wins a tie.
  Format best(ValueId value, const std::vector<int>& order) const;
  // Whether lying in a place where it is wanted anyway is cheaper than `own` and a copy.
  bool prefers(ValueId value, const Layout& offered, const Format& own) const;
  // What the writer needs. Nothing for a value that no step writes directly.
  const Need& writer_need(ValueId value) const;

 private:
  struct Reader {
    int node;
    const Need* need;  // null for a view or a Concat
  };

  void note_step(int index, const Backend& backend);
  std::vector<int> inherited_order(const Node& node, const Value& output) const;
  void collect_read(ValueId value, int depth, std::vector<Format>& formats) const;
  void collect_written(ValueId value, int depth, std::vector<Format>& formats) const;
  double read_cost(ValueId value, const Layout& layout, int depth) const;
  double write_cost(ValueId value, const Layout& layout, int depth) const;
  double cost(ValueId value, const Layout& layout) const;

  const Graph& graph_;
  std::vector<Needs> needs_;                  // by node
  std::vector<int> writer_;                   // by value: the node, or -1
  std::vector<const Need*> writer_needs_;     // by value
  std::vector<std::vector<Reader>> readers_;  // by value
  std::vector<std::vector<int>> natural_;     // by value
};

// Where each input of a Concat lies if its output has `layout`.
std::vector<Layout> concat_parts(const Graph& graph, const Node& concat, const Layout& layout);
bool is_concat(const Node& node);
// Whether a backend runs the node. Views and Concat are the planner's own business.
inline bool is_step(const Node& node) { return !node.op->is_view() && !is_concat(node); }
// Inputs, then operands.
std::vector<ValueId> reads_of(const Node& node);

}  // namespace tare::plan
