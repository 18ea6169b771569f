// A network as the builder sees it: values, and nodes in an order in which they can run.
#pragma once

#include <string>
#include <vector>

#include "base/formula.h"
#include "base/kept_layer.h"
#include "base/state.h"
#include "graph/arithmetic.h"
#include "graph/constant.h"
#include "graph/op.h"

namespace tare {

using ValueId = int;

struct Value : TensorType {
  std::string name;  // the user's, where there is one
  ConstantPtr constant = nullptr;
};

// outputs[0] = epilogue(op(inputs), operands), stored as the output's type.
struct Node {
  OpPtr op;
  std::vector<ValueId> inputs = {};
  // Never on a view or a Concat. Operands have the output's rank, and its extent or 1 on each axis.
  Formula epilogue = {};
  std::vector<ValueId> operands = {};
  std::vector<ValueId> outputs = {};
  std::vector<std::string> sources =
      {};  // the model's layers that it stands for; the first names it
  Arithmetic arithmetic = {};
};

// Any float value may be float32 or float16, whatever its neighbours are: a type says how a value
// is stored, and arithmetic is done in wide() types. Only views and Concat need matching types.
struct Graph {
  static constexpr int kMaxNodes = 1'000'000;
  // A node of constants with more arithmetic than this is left to run with the rest.
  static constexpr double kMaxFoldedFlops = 1e10;

  std::string name;
  std::vector<std::pair<std::string, std::string>> metadata;  // the model's own
  std::vector<Symbol> symbols;
  std::vector<Requirement> requirements;
  std::vector<Value> values;
  std::vector<Node> nodes;
  // Each input's extents are constants or single symbols. An output may be any value, even twice.
  struct Port {
    std::string name;
    ValueId value;
    // If set, the output with this number holds this one's true extent on `counted_axis`, and the
    // elements at the true extents lie densely at the start. The passes set these from `counts`.
    int count = -1;
    int counted_axis = 0;
  };
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // A symbol that add_trim() has measured: its value is the one element of `value`.
  struct Count {
    int symbol;
    ValueId value;
    Dim extent;  // as add_trim() gave it to its result
  };
  std::vector<Count> counts;
  std::vector<KeptLayer> kept;  // by the precision pass, for reports
  // An input that an engine keeps, and the output that is its value in the next run. To the passes
  // and the references they are ordinary ports, but that the input's extents may be any.
  struct State {
    std::string input;
    std::string output;
  };
  std::vector<State> states;
  std::vector<StateLength> state_lengths;
  Decoding decoding;

  // Adding a value invalidates these references.
  const Value& operator[](ValueId id) const { return values[id]; }
  Value& operator[](ValueId id) { return values[id]; }

  std::vector<TensorType> types_of(std::span<const ValueId> ids) const;
  std::vector<Shape> shapes_of(std::span<const ValueId> ids) const;

  Dim add_symbol(Symbol symbol);
  ValueId add_input(std::string name, DataType type, Shape shape);
  ValueId add_constant(ConstantPtr constant, std::string name = {});
  void add_output(std::string name, ValueId value);

  // Checks the node, makes its outputs and appends it. The first output has the type of the
  // epilogue's last term, if there is one. A node of constants alone is folded instead: its
  // outputs are constants, and no node is added.
  std::vector<ValueId> add_all(Node node);
  ValueId add(Node node) { return add_all(std::move(node)).front(); }

  // An Elementwise node. Operands broadcast as in NumPy, and are reshaped to one rank.
  ValueId add_elementwise(Formula formula, std::vector<ValueId> operands,
                          std::vector<std::string> sources = {});

  // The one integer in `value`, as a symbol for the nodes that follow. A run fails if it is outside
  // the symbol's range. A GPU's stream is waited for there.
  Dim add_measure(ValueId value, Symbol symbol, std::vector<std::string> sources);
  // The first `count` positions of an axis, where `count` is a value with one integer. If nothing
  // that follows mixes positions, an engine computes them all and need not measure it.
  ValueId add_trim(ValueId padded, int axis, ValueId count, std::vector<std::string> sources);
};

// Every output of `node`, by the operator's reference. `inputs` and `operands` may be of any type.
std::vector<Array> evaluate(const Graph& graph, const Node& node, std::span<const Array> inputs,
                            std::span<const Array> operands, SymbolValues symbols);
// The symbols' values for these inputs. Fails if they are out of range or break a requirement.
std::vector<int64_t> symbols_for(const Graph& graph, std::span<const Array> inputs);
// The graph's outputs, by the references. The inputs' extents decide the symbols.
std::vector<Array> evaluate(const Graph& graph, std::span<const Array> inputs);

}  // namespace tare
