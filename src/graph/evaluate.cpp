#include "graph/evaluate.h"

#include <algorithm>
#include <functional>

#include "base/failure.h"
#include "graph/elements.h"
#include "graph/ops/concat.h"
#include "graph/ops/control.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/reshape.h"

namespace tare {
namespace {

constexpr int64_t kUnset = -1;

// From the extents that are single symbols.
void bind_symbols(const Graph& graph, const Shape& shape, const Dims& dims,
                  std::vector<int64_t>& symbols) {
  if (dims.size() != shape.size()) fail("it is {}, but must be {}", text(dims), text(shape));
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Dim::Parts parts = shape[axis].parts();
    if (parts.kind != Dim::Kind::kSymbol || symbols[parts.value] != kUnset) continue;
    const Symbol& symbol = graph.symbols[parts.value];
    if (dims[axis] < symbol.min || dims[axis] > symbol.max) {
      fail("axis {} is {}, outside {}..{}", axis, dims[axis], symbol.min, symbol.max);
    }
    symbols[parts.value] = dims[axis];
  }
}

// Each state's length is found from `held` as a context finds it.
void settle_symbols(const Graph& graph, std::vector<int64_t>& symbols,
                    const std::function<int64_t(const Dim&)>& held) {
  for (size_t i = 0; i < symbols.size(); ++i) {
    if (symbols[i] == kUnset) symbols[i] = graph.symbols[i].max;
  }
  for (const StateLength& length : graph.state_lengths) {
    symbols[length.symbol] += held(length.before) - length.before.at(symbols);
  }
}

// For each value, the last node that reads it; past the end for an output.
std::vector<size_t> last_readers(const Graph& graph) {
  std::vector<size_t> last(graph.values.size(), 0);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId id : graph.nodes[i].inputs) last[id] = i;
    for (const ValueId id : graph.nodes[i].operands) last[id] = i;
  }
  for (const Graph::Port& port : graph.outputs) last[port.value] = graph.nodes.size();
  return last;
}

int64_t integer_in(const Array& array) {
  return array.converted(DataType::kInt64).as<int64_t>()[0];
}

}  // namespace

std::vector<Array> evaluate(const Op& op, std::span<const Array> inputs,
                            std::span<const TensorType> results, SymbolValues symbols) {
  if (op.as<ops::Elementwise>() != nullptr) return {Array()};
  if (op.as<ops::Reshape>() != nullptr) {
    return {inputs[0].reshaped(dims_at(results[0].shape, symbols))};
  }
  // These only move elements, so narrow weights need not be widened to pass through them.
  const bool moves = op.is_view() || op.as<ops::Concat>() != nullptr;
  std::vector<Array> given;
  for (const Array& input : inputs) {
    given.push_back(input.converted(moves ? inputs[0].type() : wide(input.type())));
  }
  std::vector<Array> outputs;
  for (const TensorType& result : results) {
    outputs.emplace_back(moves ? inputs[0].type() : wide(result.type),
                         dims_at(result.shape, symbols));
  }
  op.reference(given, outputs, symbols);
  return outputs;
}

std::vector<Array> evaluate(const Graph& graph, const Node& node, std::span<const Array> inputs,
                            std::span<const Array> operands, SymbolValues symbols) {
  Requirements checked_before;
  const auto results = node.op->infer(graph.types_of(node.inputs), checked_before);
  std::vector<Array> outputs = evaluate(*node.op, inputs, results, symbols);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = evaluate(i == 0 ? node.epilogue : Formula(), outputs[i], operands,
                          graph[node.outputs[i]], symbols);
  }
  return outputs;
}

std::vector<int64_t> symbols_for(const Graph& graph, std::span<const Array> inputs) {
  if (inputs.size() != graph.inputs.size()) {
    fail("the network has {} inputs, but {} were given", graph.inputs.size(), inputs.size());
  }
  std::vector<int64_t> symbols(graph.symbols.size(), kUnset);
  for (size_t i = 0; i < inputs.size(); ++i) {
    at_place(fmt::format("input '{}'", graph.inputs[i].name), [&] {
      bind_symbols(graph, graph[graph.inputs[i].value].shape, inputs[i].dims(), symbols);
    });
  }
  settle_symbols(graph, symbols, [&](const Dim& length) -> int64_t {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Shape& shape = graph[graph.inputs[i].value].shape;
      const auto found = std::find(shape.begin(), shape.end(), length);
      if (found != shape.end()) return inputs[i].dims()[found - shape.begin()];
    }
    return 0;
  });
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = graph[graph.inputs[i].value].shape;
    if (dims_at(shape, symbols) == inputs[i].dims()) continue;
    fail("input '{}': it is {}, but must be {}", graph.inputs[i].name, text(inputs[i].dims()),
         text(shape));
  }
  for (const auto& [a, b, place] : graph.requirements) {
    if (a.at(symbols) == b.at(symbols) || depends_on_data({a, b})) continue;
    fail("{}: {} and {} must be equal, but are {} and {}", place, a, b, a.at(symbols),
         b.at(symbols));
  }
  return symbols;
}

std::vector<Array> first_inputs(const Graph& graph, const std::map<std::string, Array>& given) {
  std::vector<int64_t> symbols(graph.symbols.size(), kUnset);
  for (const Graph::Port& port : graph.inputs) {
    if (!given.contains(port.name)) continue;
    bind_symbols(graph, graph[port.value].shape, given.at(port.name).dims(), symbols);
  }
  settle_symbols(graph, symbols, [](const Dim&) { return 0; });
  std::vector<Array> inputs;
  for (const Graph::Port& port : graph.inputs) {
    const Value& value = graph[port.value];
    inputs.push_back(given.contains(port.name) ? given.at(port.name)
                                               : Array(value.type, dims_at(value.shape, symbols)));
  }
  return inputs;
}

Evaluation::Evaluation(const Graph& graph, std::span<const Array> inputs)
    : Evaluation(graph, inputs, symbols_for(graph, inputs)) {}

Evaluation::Evaluation(const Graph& graph, std::span<const Array> inputs, SymbolValues symbols)
    : graph_(graph),
      symbols_(symbols.begin(), symbols.end()),
      last_readers_(last_readers(graph)),
      arrays_(graph.values.size()) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = graph.inputs[i].value;
    arrays_[id] = inputs[i].converted(graph[id].type);
  }
}

void Evaluation::measure(int symbol, const Array& value) {
  const int64_t number = symbols_[symbol] = integer_in(value);
  const Symbol& range = graph_.symbols[symbol];
  if (number < range.min || number > range.max) {
    fail("the data makes '{}' {}, outside {}..{}", range.name, number, range.min, range.max);
  }
  for (const auto& [a, b, place] : graph_.requirements) {
    const std::vector<int> used = (a - b).symbols();
    if (used.empty() || used.back() != symbol || a.at(symbols_) == b.at(symbols_)) continue;
    fail("{}: {} and {} must be equal, but are {} and {}", place, a, b, a.at(symbols_),
         b.at(symbols_));
  }
}

Array Evaluation::operator[](ValueId id) const {
  return graph_[id].constant ? graph_[id].constant->read() : arrays_[id];
}

std::vector<Array> Evaluation::operator[](std::span<const ValueId> ids) const {
  std::vector<Array> arrays;
  for (const ValueId id : ids) arrays.push_back((*this)[id]);
  return arrays;
}

const Node* Evaluation::next() const {
  return next_ < graph_.nodes.size() ? &graph_.nodes[next_] : nullptr;
}

std::vector<Array> Evaluation::compute(const Node& node) const {
  return evaluate(graph_, node, (*this)[node.inputs], (*this)[node.operands], symbols_);
}

void Evaluation::advance(std::span<const Array> outputs) {
  const Node& node = graph_.nodes[next_];
  for (size_t i = 0; i < outputs.size(); ++i) arrays_[node.outputs[i]] = outputs[i];
  for (const auto* ids : {&node.inputs, &node.operands}) {
    for (const ValueId id : *ids) {
      if (last_readers_[id] == next_) arrays_[id] = {};
    }
  }
  if (const auto* op = node.op->as<ops::Measure>()) measure(op->symbol, outputs[0]);
  ++next_;
}

std::vector<Array> Evaluation::finish() {
  while (const Node* node = next()) advance(compute(*node));
  std::vector<Array> results;
  for (const Graph::Port& port : graph_.outputs) {
    Array& result = results.emplace_back((*this)[port.value]);
    if (port.count < 0) continue;
    Dims dims = result.dims();
    dims[port.counted_axis] = integer_in((*this)[graph_.outputs[port.count].value]);
    result = cropped(result.reshaped({result.count()}), {{0, element_count(dims)}}).reshaped(dims);
  }
  return results;
}

std::vector<Array> evaluate(const Graph& graph, std::span<const Array> inputs) {
  return Evaluation(graph, inputs).finish();
}

}  // namespace tare
