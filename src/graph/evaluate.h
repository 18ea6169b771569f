// The parts of evaluating a graph by the references: an operator, an epilogue, a node at a time.
#pragma once

#include <algorithm>
#include <map>

#include "graph/graph.h"

namespace tare {

// The operator's results, of the types and shapes that its shape rule gave, or wider. An
// Elementwise has none, and gives one empty array.
std::vector<Array> evaluate(const Op& op, std::span<const Array> inputs,
                            std::span<const TensorType> results, SymbolValues symbols);

// `formula` for every element of a tensor of type `stored`. Only what it refers to is read.
Array evaluate(const Formula& formula, const Array& result, std::span<const Array> operands,
               const TensorType& stored, SymbolValues symbols);

// All inputs of a context's first run: these, and the state as it starts.
std::vector<Array> first_inputs(const Graph& graph, const std::map<std::string, Array>& given);
inline bool is_state(const Graph& graph, const std::string& port) {
  return std::any_of(graph.states.begin(), graph.states.end(), [&](const Graph::State& state) {
    return state.input == port || state.output == port;
  });
}

// A graph part of the way through its nodes. It holds only the values that are still to be read.
class Evaluation {
 public:
  Evaluation(const Graph& graph, std::span<const Array> inputs);
  // Of a body, with the symbols of the graph around it.
  Evaluation(const Graph& graph, std::span<const Array> inputs, SymbolValues symbols);

  SymbolValues symbols() const { return symbols_; }
  Array operator[](ValueId id) const;
  std::vector<Array> operator[](std::span<const ValueId> ids) const;

  const Node* next() const;  // null after the last
  std::vector<Array> compute(const Node& node) const;
  // Takes these as the next node's outputs.
  void advance(std::span<const Array> outputs);
  // Computes the nodes that are left, and gives the graph's outputs.
  std::vector<Array> finish();

 private:
  void measure(int symbol, const Array& value);

  const Graph& graph_;
  std::vector<int64_t> symbols_;
  std::vector<size_t> last_readers_;
  std::vector<Array> arrays_;
  size_t next_ = 0;
};

}  // namespace tare
