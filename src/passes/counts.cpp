// An engine can keep a counted symbol at its bound, and so compute positions past the count too.
// That is harmless as long as no layer lets them into the positions before it, and it spares a GPU
// the wait that measuring the count takes.
#include <algorithm>
#include <utility>

#include "base/failure.h"
#include "graph/counts.h"
#include "graph/ops/concat.h"
#include "graph/ops/control.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/gather.h"
#include "graph/ops/reshape.h"
#include "graph/ops/scatter.h"
#include "graph/ops/slice.h"
#include "passes/each.h"

namespace tare::passes {
namespace {

class Counts {
 public:
  explicit Counts(Graph& graph) : graph_(graph) {}

  bool can_stay_at_bounds() const {
    const auto has_one_count = [&](const Graph::Port& port) {
      const Shape& shape = graph_[port.value].shape;
      return std::count_if(shape.begin(), shape.end(), [&](auto& d) { return is_counted(d); }) <= 1;
    };
    return std::all_of(graph_.nodes.begin(), graph_.nodes.end(),
                       [&](const Node& node) { return keeps_positions_apart(node); }) &&
           std::all_of(graph_.outputs.begin(), graph_.outputs.end(), has_one_count) &&
           std::none_of(graph_.requirements.begin(), graph_.requirements.end(),
                        [&](const Requirement& r) { return is_counted(r.a) || is_counted(r.b); });
  }

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (node.op->is_control()) continue;
      read_counts(node);
      spare_padding(node);
      graph_.nodes.push_back(std::move(node));
    }
    for (size_t i = 0, count = graph_.outputs.size(); i < count; ++i) count_output(i);
    for (const Graph::Count& count : graph_.counts) graph_.symbols[count.symbol].decided = false;
  }

 private:
  bool is_counted(const Dim& dim) const { return depends_on_data(graph_, dim); }

  bool any_counted(std::span<const Dim> dims) const {
    return std::any_of(dims.begin(), dims.end(), [&](const Dim& dim) { return is_counted(dim); });
  }

  bool reshapes_apart(const Shape& from, const Shape& to) const {
    for (const ops::AxisGroup& group : ops::match_axes(from, to)) {
      for (size_t i = 1; i < group.from.size(); ++i) {
        if (is_counted(from[group.from[i]])) return false;
      }
      for (size_t i = 1; i < group.to.size(); ++i) {
        if (is_counted(to[group.to[i]])) return false;
      }
    }
    return true;
  }

  // By the tiling rule: the first position of the output needs only the first of each input.
  bool tiles_apart(const Op& op, const std::vector<Shape>& inputs, const Shape& output) const {
    Box window = whole(output);
    for (Range& range : window) {
      if (is_counted(range.end)) range.end = 1;
    }
    const std::optional<Tile> tile = op.tile(inputs, output, window);
    // A Gather's indices say which positions it reads.
    const auto* gather = op.as<ops::Gather>();
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (int axis = 0; axis < std::ssize(inputs[i]); ++axis) {
        if (!is_counted(inputs[i][axis]) || (gather != nullptr && i == 0 && axis == gather->axis))
          continue;
        if (!tile || tile->inputs[i][axis].end.highest() > 1) return false;
      }
    }
    return true;
  }

  bool keeps_positions_apart(const Node& node) const {
    const std::vector<Shape> inputs = graph_.shapes_of(node.inputs);
    const Shape& output = graph_[node.outputs[0]].shape;
    if (const auto* measure = node.op->as<ops::Measure>()) {
      return count_of(graph_, {Dim::Kind::kSymbol, measure->symbol}) != nullptr;
    }
    if (node.op->is_control()) return false;
    if (inputs.empty()) return true;
    // An index is checked against the true extent.
    const auto* gather = node.op->as<ops::Gather>();
    if (gather != nullptr && gather->checked && is_counted(inputs[0][gather->axis])) return false;
    if (node.op->as<ops::Scatter>() != nullptr && any_counted(inputs[1])) return false;
    if (const auto* slice = node.op->as<ops::Slice>()) {
      return std::none_of(slice->axes.begin(), slice->axes.end(),
                          [&](const ops::Cut& cut) { return is_counted(cut.begin); });
    }
    if (const auto* concat = node.op->as<ops::Concat>()) {
      return std::none_of(inputs.begin(), inputs.end() - 1,
                          [&](const Shape& shape) { return is_counted(shape[concat->axis]); });
    }
    if (node.op->as<ops::Reshape>() != nullptr) return reshapes_apart(inputs[0], output);
    return !any_counted(node.op->signature()) && tiles_apart(*node.op, inputs, output);
  }

  // Appends the true value of `dim` to the formula of a node whose output has this rank.
  int true_value(const Dim& dim, Node& node, size_t rank) {
    Formula& formula = node.epilogue;
    if (!is_counted(dim)) return formula.integer(dim);
    const Dim::Parts parts = dim.parts();
    if (const Graph::Count* count = count_of(graph_, parts)) {
      const ValueId id = graph_.add({.op = make_op<ops::Reshape>({Shape(rank, 1)}),
                                     .inputs = {count->value},
                                     .sources = node.sources});
      node.operands.push_back(id);
      const int given =
          formula.operand(static_cast<int>(node.operands.size()) - 1, DataType::kInt64);
      const int least = formula.apply(Fn::kMax, given, formula.integer(0));
      return formula.apply(Fn::kMin, least, formula.integer(graph_.symbols[count->symbol].max));
    }
    const int a = true_value(parts.a, node, rank);
    const int b = true_value(parts.b, node, rank);
    switch (parts.kind) {
      case Dim::Kind::kAdd: return formula.apply(Fn::kAdd, a, b);
      case Dim::Kind::kMultiply: return formula.apply(Fn::kMul, a, b);
      case Dim::Kind::kMin: return formula.apply(Fn::kMin, a, b);
      case Dim::Kind::kMax: return formula.apply(Fn::kMax, a, b);
      default:
        return formula.apply(Fn::kDiv, formula.apply(Fn::kSub, a, formula.apply(Fn::kMod, a, b)),
                             b);
    }
  }

  // Where a formula uses a counted extent as a number, makes it read the count.
  void read_counts(Node& node) {
    const size_t rank = graph_[node.outputs[0]].shape.size();
    std::vector<int> numbers;
    for (Term term : std::exchange(node.epilogue.terms, {})) {
      Formula& formula = node.epilogue;
      for (int* argument : {&term.a, &term.b, &term.c}) {
        if (*argument >= 0) *argument = numbers[*argument];
      }
      if (!is_counted(term.integer)) {
        formula.terms.push_back(term);
      } else if (const int value = true_value(term.integer, node, rank); term.fn == Fn::kIndex) {
        formula.apply(Fn::kAdd, value, formula.position(term.index));
      }
      numbers.push_back(formula.last());
    }
    node.epilogue.validate(static_cast<int>(node.operands.size()), static_cast<int>(rank));
  }

  // Indices past the count are arbitrary, and must not fail the run: they become 0.
  void spare_padding(Node& node) {
    const auto* gather = node.op->as<ops::Gather>();
    if (gather == nullptr || !gather->checked) return;
    const Shape shape = graph_[node.inputs[1]].shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (!is_counted(shape[axis])) continue;
      Node mask{.op = make_op<ops::Elementwise>({shape}),
                .operands = {node.inputs[1]},
                .sources = node.sources};
      const int count = true_value(shape[axis], mask, shape.size());
      Formula& f = mask.epilogue;
      const int within = f.apply(Fn::kLess, f.position(axis), count);
      f.apply(Fn::kMul, f.operand(0, DataType::kInt64), within);
      node.inputs[1] = graph_.add(mask);
    }
  }

  // Moves the elements before the count together, as if the tensor had its true extents.
  ValueId compacted(const Graph::Port& port, int axis) {
    const Shape shape = graph_[port.value].shape;
    if (element_count(Shape(shape.begin(), shape.begin() + axis)) == 1) return port.value;
    const Dim row = element_count(Shape(shape.begin() + axis, shape.end()));
    const Shape flat = {element_count(shape)};
    Node from{.op = make_op<ops::Elementwise>({flat}), .sources = {port.name}};
    const int true_row = true_value(row, from, 1);
    Formula& f = from.epilogue;
    const int at = f.position(0);
    // Here, a counted extent stands for its bound.
    const int rows = f.apply(Fn::kDiv, at, true_row);
    const int start = f.apply(Fn::kMul, rows, f.integer(row));
    f.apply(Fn::kAdd, start, f.apply(Fn::kMod, at, true_row));
    const auto add = [&](OpPtr op, std::vector<ValueId> inputs) {
      return graph_.add({.op = std::move(op), .inputs = std::move(inputs), .sources = {port.name}});
    };
    const ValueId indices = graph_.add(from);
    const ValueId picked =
        add(make_op<ops::Gather>({}), {add(make_op<ops::Reshape>({flat}), {port.value}), indices});
    return add(make_op<ops::Reshape>({shape}), {picked});
  }

  void count_output(size_t number) {
    Graph::Port port = graph_.outputs[number];
    const Shape shape = graph_[port.value].shape;
    const auto counted =
        std::find_if(shape.begin(), shape.end(), [&](const Dim& dim) { return is_counted(dim); });
    if (counted == shape.end()) return;
    port.counted_axis = static_cast<int>(counted - shape.begin());
    port.count = static_cast<int>(graph_.outputs.size());
    port.value = compacted(port, port.counted_axis);
    graph_.outputs[number] = port;
    Node extent{.op = make_op<ops::Elementwise>({Shape{1}}), .sources = {port.name}};
    true_value(*counted, extent, 1);
    graph_.add_output(port.name + ".count", graph_.add(extent));
  }

  Graph& graph_;
};

}  // namespace

void resolve_counts(Graph& graph) {
  if (graph.counts.empty()) return;
  remove_dead_code(graph);  // so that only what matters has a say
  if (Counts counts(graph); counts.can_stay_at_bounds()) counts.run();
  graph.counts.clear();
}

}  // namespace tare::passes
