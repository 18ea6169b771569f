#include "graph/graph.h"

#include <algorithm>
#include <set>

#include "base/units.h"
#include "graph/ops/concat.h"
#include "graph/ops/control.h"
#include "graph/ops/custom.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/rules.h"

namespace tare {
namespace {

void check_limits(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    fail(ErrorCode::kUnsupported, "a tensor of {} has {} axes; the limit is {}", text(shape),
         shape.size(), kMaxRank);
  }
  double count = 1;
  for (const int64_t extent : dims_at_max(shape)) {
    if (extent < 0) fail("a tensor cannot have the extents {}", text(shape));
    count *= static_cast<double>(std::max<int64_t>(extent, 1));
  }
  if (count > kMaxElements) {
    fail(ErrorCode::kUnsupported, "a tensor of {} is over the limit of {} elements", text(shape),
         kMaxElements);
  }
}

ValueId add_value(Graph& graph, Value value) {
  check_limits(value.shape);
  graph.values.push_back(std::move(value));
  return static_cast<ValueId>(graph.values.size()) - 1;
}

void check_epilogue(const Graph& graph, const Node& node, const TensorType& result,
                    Requirements& require) {
  const bool elementwise = node.op->as<ops::Elementwise>() != nullptr;
  if (node.epilogue.empty()) {
    ensure(!elementwise && node.operands.empty(), "operands come with a formula");
    return;
  }
  ensure(!node.op->is_view() && !node.op->as<ops::Concat>(), "a view or Concat has no epilogue");
  node.epilogue.validate(static_cast<int>(node.operands.size()), result.rank());
  for (const ValueId id : node.operands) {
    expect_rank(graph[id], result.rank(), "an operand");
    for (int axis = 0; axis < result.rank(); ++axis) {
      if (graph[id].shape[axis] == 1) continue;
      require.equal(graph[id].shape[axis], result.shape[axis],
                    "an operand's and its result's extents");
    }
  }
  for (const Term& term : node.epilogue.terms) {
    if (term.fn != Fn::kResult && term.fn != Fn::kOperand) continue;
    ensure(!elementwise || term.fn != Fn::kResult, "an Elementwise has no result of its own");
    const DataType type =
        term.fn == Fn::kResult ? result.type : graph[node.operands[term.index]].type;
    // The sums of an integer product may be read as floats.
    const bool converts = term.fn == Fn::kResult && type == DataType::kInt32 &&
                          size_of(graph[node.inputs[0]].type) == 1;
    if (wide(type) != wide(term.type) && !converts) {
      fail("{} is used as {}; cast it first", name_of(type), name_of(term.type));
    }
  }
}

void keep(Graph& graph, const Requirements& require, const std::vector<std::string>& sources) {
  for (Requirement wanted : require.pending) {
    const auto same = [&](const Requirement& known) {
      return (known.a == wanted.a && known.b == wanted.b) ||
             (known.a == wanted.b && known.b == wanted.a);
    };
    if (std::any_of(graph.requirements.begin(), graph.requirements.end(), same)) continue;
    if (!sources.empty()) wanted.place = sources[0];
    graph.requirements.push_back(std::move(wanted));
  }
}

double stored_bytes(const Constant& constant, std::set<const Constant*>& seen) {
  if (!seen.insert(&constant).second) return 0;
  const Derivation* how = constant.derivation();
  if (how == nullptr) return 1.0 * element_count(constant.dims()) * size_of(constant.type());
  double bytes = 0;
  for (const ConstantPtr& source : how->inputs) bytes += stored_bytes(*source, seen);
  for (const ConstantPtr& source : how->operands) bytes += stored_bytes(*source, seen);
  return bytes;
}

// Whether folding a node of constants might hold a tensor that is large, and far larger than all
// that is stored behind it. A short recipe of views and formulas is only ever read in windows.
bool would_inflate(const Graph& graph, const Node& node, const TensorType& result) {
  const bool joins = node.op->as<ops::Concat>() != nullptr;
  const auto bytes_of = [](const TensorType& tensor) {
    return element_count(tensor.shape).at_max() * size_of(wide(tensor.type));
  };
  std::vector<ValueId> sources = node.inputs;
  sources.insert(sources.end(), node.operands.begin(), node.operands.end());
  int64_t largest = bytes_of(result);
  int steps = 0;
  for (const ValueId id : sources) {
    largest = std::max(largest, bytes_of(graph[id]));
    steps =
        joins ? std::max(steps, graph[id].constant->steps()) : steps + graph[id].constant->steps();
  }
  const bool windowed = joins || node.op->is_view() || node.op->as<ops::Elementwise>() != nullptr;
  if (largest <= 16 * kMiB || (windowed && steps < Constant::kMaxSteps)) return false;
  std::set<const Constant*> seen;
  double stored = 0;
  for (const ValueId id : sources) stored += stored_bytes(*graph[id].constant, seen);
  return static_cast<double>(largest) > 64 * stored;
}

bool folds(const Graph& graph, const Node& node, const std::vector<TensorType>& results) {
  const auto known = [&](ValueId id) { return graph[id].constant != nullptr; };
  // An operator that does more than move elements may need all of an input in memory.
  const auto can_be_read = [&](ValueId id) {
    return known(id) &&
           (node.op->is_view() || node.op->as<ops::Concat>() != nullptr ||
            element_count(graph[id].constant->dims()) * size_of(wide(graph[id].type)) <=
                Constant::kMaxHeldBytes);
  };
  const auto& terms = node.epilogue.terms;
  return std::all_of(node.inputs.begin(), node.inputs.end(), can_be_read) &&
         std::all_of(node.operands.begin(), node.operands.end(), known) &&
         std::all_of(terms.begin(), terms.end(),
                     [](const Term& t) { return t.integer.is_constant(); }) &&
         is_constant(node.op->signature()) && node.op->as<ops::Custom>() == nullptr &&
         !node.op->is_control() &&
         node.op->flops(graph.shapes_of(node.inputs), results[0].shape) <= Graph::kMaxFoldedFlops &&
         !would_inflate(graph, node, results[0]);
}

ConstantPtr folded(const Graph& graph, const Node& node, int output, const TensorType& type) {
  Derivation how{.op = node.op, .output = output};
  for (const ValueId id : node.inputs) how.inputs.push_back(graph[id].constant);
  if (output == 0) {
    how.epilogue = node.epilogue;
    for (const ValueId id : node.operands) how.operands.push_back(graph[id].constant);
  }
  return Constant::derived(std::move(how), type.type, dims_at_max(type.shape));
}

}  // namespace

std::vector<TensorType> Graph::types_of(std::span<const ValueId> ids) const {
  std::vector<TensorType> types;
  for (const ValueId id : ids) types.push_back(values.at(id));
  return types;
}

std::vector<Shape> Graph::shapes_of(std::span<const ValueId> ids) const {
  std::vector<Shape> shapes;
  for (const ValueId id : ids) shapes.push_back(values.at(id).shape);
  return shapes;
}

Dim Graph::add_symbol(Symbol symbol) {
  if (symbol.min < 0 || symbol.min > symbol.max || symbol.max > kMaxElements) {
    fail("dimension '{}' cannot range from {} to {}", symbol.name, symbol.min, symbol.max);
  }
  symbol.usual = std::clamp(symbol.usual, symbol.min, symbol.max);
  symbols.push_back(std::move(symbol));
  return Dim::symbol(static_cast<int>(symbols.size()) - 1, symbols.back());
}

ValueId Graph::add_input(std::string name, DataType type, Shape shape) {
  const ValueId id = add_value(*this, {{type, std::move(shape)}, name});
  inputs.push_back({std::move(name), id});
  return id;
}

ValueId Graph::add_constant(ConstantPtr constant, std::string name) {
  return add_value(*this,
                   {{constant->type(), to_shape(constant->dims())}, std::move(name), constant});
}

void Graph::add_output(std::string name, ValueId value) {
  if (values.at(value).name.empty()) values[value].name = name;
  outputs.push_back({std::move(name), value});
}

std::vector<ValueId> Graph::add_all(Node node) {
  if (nodes.size() >= kMaxNodes) {
    fail(ErrorCode::kUnsupported, "the network is over the limit of {} nodes", kMaxNodes);
  }
  Requirements require;
  std::vector<TensorType> results = node.op->infer(types_of(node.inputs), require);
  for (const TensorType& result : results) check_limits(result.shape);
  check_epilogue(*this, node, results[0], require);
  if (!node.epilogue.empty()) results[0].type = node.epilogue.terms.back().type;
  keep(*this, require, node.sources);

  const bool fold = folds(*this, node, results);
  node.outputs.clear();
  for (int i = 0; i < std::ssize(results); ++i) {
    node.outputs.push_back(
        add_value(*this, {results[i], {}, fold ? folded(*this, node, i, results[i]) : nullptr}));
  }
  if (fold) return node.outputs;
  nodes.push_back(std::move(node));
  return nodes.back().outputs;
}

ValueId Graph::add_elementwise(Formula formula, std::vector<ValueId> operands,
                               std::vector<std::string> sources) {
  size_t rank = 0;
  for (const ValueId id : operands) rank = std::max(rank, values.at(id).shape.size());
  Shape shape(rank, 1);
  Requirements require;
  for (ValueId& id : operands) {
    const Shape own = values[id].shape;
    const Shape padded = joined(Shape(rank - own.size(), 1), own);
    for (size_t axis = 0; axis < rank; ++axis) {
      if (padded[axis] != 1 && shape[axis] != 1 && padded[axis].at_max() != shape[axis].at_max() &&
          !depends_on_data({padded[axis], shape[axis]})) {
        fail("{} and {} do not broadcast together", text(shape), text(own));
      }
      shape[axis] = broadcast(shape[axis], padded[axis], require, "broadcast extents");
    }
    if (own.size() == rank) continue;
    const std::string name = values[id].constant ? values[id].name : "";
    id = add({.op = make_op<ops::Reshape>({padded}), .inputs = {id}, .sources = sources});
    values[id].name = name;
  }
  return add({.op = make_op<ops::Elementwise>({shape}),
              .epilogue = std::move(formula),
              .operands = std::move(operands),
              .sources = std::move(sources)});
}

Dim Graph::add_measure(ValueId value, Symbol symbol, std::vector<std::string> sources) {
  symbol.decided = true;
  Dim measured = add_symbol(std::move(symbol));
  add({.op = make_op<ops::Measure>({static_cast<int>(symbols.size()) - 1}),
       .inputs = {value},
       .sources = std::move(sources)});
  return measured;
}

ValueId Graph::add_trim(ValueId padded, int axis, ValueId count, std::vector<std::string> sources) {
  expect_axis(axis, values.at(padded).rank());
  expect_integer(values.at(count), "a count");
  ensure(element_count(values[count].shape) == 1, "a count is one number");
  Box window = whole(values[padded].shape);
  Dim& extent = window[axis].end;
  if (values[count].constant) {
    extent = clamp(values[count].constant->read().converted(DataType::kInt64).as<int64_t>()[0], 0,
                   extent);
  } else if (extent != 0) {
    const int64_t bound = extent.at_max();
    const std::string name = fmt::format("count{}", counts.size());
    extent = min(add_measure(count, {name, 0, bound, bound}, sources), extent);
    counts.push_back({static_cast<int>(symbols.size()) - 1, count, extent});
  }
  return add({.op = ops::slice_of(window), .inputs = {padded}, .sources = std::move(sources)});
}

}  // namespace tare
