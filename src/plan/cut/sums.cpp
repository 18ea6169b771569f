#include "plan/cut/sums.h"

#include <algorithm>

#include "graph/ops/elementwise.h"
#include "graph/ops/matmul.h"
#include "graph/ops/moments.h"
#include "graph/ops/reduce.h"
#include "graph/ops/slice.h"
#include "plan/cut/region.h"
#include "plan/lower/strides.h"

namespace tare::plan {
namespace {

using Kind = ops::Reduce::Kind;

constexpr int64_t kLeastShrinking = 8;  // from the input to the result
constexpr int kAddedTerms = 4;          // by finish()

std::vector<int> reduced_axes(const Graph& graph, const Node& node) {
  if (const auto* moments = node.op->as<ops::Moments>()) return moments->axes;
  if (const auto* reduce = node.op->as<ops::Reduce>()) {
    const bool is_gathered = reduce->kind == Kind::kSum || reduce->kind == Kind::kMean ||
                             reduce->kind == Kind::kMax || reduce->kind == Kind::kMin;
    return is_gathered ? reduce->axes : std::vector<int>{};
  }
  if (node.op->as<ops::MatMul>() == nullptr || node.inputs.size() != 2) return {};
  // A stripe of an open depth may be empty, and no product kernel takes that.
  const Value& left = graph[node.inputs[0]];
  if (!left.shape.back().is_constant() || left.constant || graph[node.inputs[1]].constant)
    return {};
  return {left.rank() - 1};
}

Fn joining(const Node& node) {
  const auto* reduce = node.op->as<ops::Reduce>();
  if (reduce == nullptr || reduce->kind <= Kind::kMean) return Fn::kAdd;
  return reduce->kind == Kind::kMax ? Fn::kMax : Fn::kMin;
}

}  // namespace

std::vector<int> summed_axes(const Graph& graph, const Node& node) {
  std::vector<int> axes = reduced_axes(graph, node);
  if (axes.empty() || node.operands.size() >= Formula::kMaxOperands ||
      node.epilogue.terms.size() + kAddedTerms > Formula::kMaxTerms) {
    return {};
  }
  int64_t largest = 0;
  for (const ValueId input : node.inputs) {
    const DataType type = graph[input].type;
    if (wide(type) != DataType::kFloat32 || size_of(type) < 2) return {};
    largest = std::max(largest, bytes_of(graph[input]));
  }
  if (bytes_of(graph[node.outputs[0]]) * kLeastShrinking > largest) return {};
  return axes;
}

NodeTile partial_tile(const Graph& graph, const Node& node, const Box& window) {
  NodeTile tile{node.op, {window}, {}, {}};
  const auto* reduce = node.op->as<ops::Reduce>();
  if (reduce != nullptr && reduce->kind == Kind::kMean) {
    tile.op = make_op<ops::Reduce>({Kind::kSum, reduce->axes});
  } else if (node.op->as<ops::MatMul>() != nullptr) {
    Box& right = tile.inputs.emplace_back(whole(graph[node.inputs[1]].shape));
    right[right.size() - 2] = window.back();
  }
  return tile;
}

Value RunningTotal::accumulator() const {
  const Value& result = graph_[node_.outputs[0]];
  return {{DataType::kFloat32, result.shape}, result.name};
}

void RunningTotal::add(OpPtr op, std::vector<ValueId> inputs) {
  Dim count = 1;
  for (const int axis : reduced_axes(graph_, node_)) count *= graph_[inputs[0]].shape[axis];
  const bool is_moments = op->as<ops::Moments>() != nullptr;
  Node partial{.op = std::move(op),
               .inputs = std::move(inputs),
               .sources = node_.sources,
               .arithmetic = node_.arithmetic};
  if (total_ >= 0 && !is_moments) {
    const int result = partial.epilogue.result();
    partial.epilogue.apply(joining(node_), result, partial.epilogue.operand(0));
    partial.operands = {total_};
  }
  const ValueId value = append_node(graph_, std::move(partial), accumulator());
  total_ = total_ >= 0 && is_moments ? join_moments(value, count) : value;
  count_ += count;
}

// With s the new part's share of the elements, both moments move by s towards the part's own, and
// the variance gains s (1 - s) times the square of the step between the means.
ValueId RunningTotal::join_moments(ValueId partial, const Dim& count) {
  const Value moments = accumulator();
  const int axis = node_.op->as<ops::Moments>()->axes[0];
  Box first = whole(moments.shape);
  first[axis].end = 1;
  Node join{.op = make_op<ops::Elementwise>({moments.shape}),
            .operands = {total_, partial},
            .sources = node_.sources};
  for (const ValueId both : {total_, partial}) {
    join.operands.push_back(append_node(
        graph_, {.op = ops::slice_of(first), .inputs = {both}, .sources = node_.sources},
        part_of(moments, first)));
  }
  Formula& f = join.epilogue;
  const auto real = [&](int term) { return f.cast(term, DataType::kFloat32); };
  int share = 0;
  if (count.is_constant() && count_.is_constant()) {
    // An operand, as a GPU would compile a kernel for each constant.
    const Array ratio(DataType::kFloat32, Dims(moments.rank(), 1));
    ratio.as<float>()[0] =
        static_cast<float>(count.constant()) / static_cast<float>((count_ + count).constant());
    join.operands.push_back(graph_.add_constant(Constant::of(ratio), "share of a stripe"));
    share = f.operand(4);
  } else {
    const int part = real(f.integer(count));
    share = f.apply(Fn::kDiv, part, real(f.integer(count_ + count)));
  }
  const auto step = [&](int from) {
    const int before = f.operand(from);
    return f.apply(Fn::kSub, f.operand(from + 1), before);
  };
  const int move = f.apply(Fn::kMul, step(0), share);
  const int moved = f.apply(Fn::kAdd, f.operand(0), move);
  const int gap = step(2);
  int spread = f.apply(Fn::kMul, real(f.position(axis)), share);
  spread = f.apply(Fn::kMul, spread, f.apply(Fn::kSub, f.real(1), share));
  spread = f.apply(Fn::kMul, f.apply(Fn::kMul, spread, gap), gap);
  f.apply(Fn::kAdd, moved, spread);
  return append_node(graph_, std::move(join), moments);
}

void RunningTotal::finish() {
  Node last{.op = make_op<ops::Elementwise>({graph_[total_].shape}),
            .operands = node_.operands,
            .outputs = node_.outputs,
            .sources = node_.sources};
  Formula& f = last.epilogue;
  int result = f.operand(static_cast<int>(last.operands.size()));
  last.operands.push_back(total_);
  const auto* reduce = node_.op->as<ops::Reduce>();
  if (reduce != nullptr && reduce->kind == Kind::kMean) {
    Dim count = 1;
    for (const int axis : reduce->axes) count *= graph_[node_.inputs[0]].shape[axis];
    result = f.apply(Fn::kDiv, result, f.cast(f.integer(count), DataType::kFloat32));
  }
  std::vector<int> numbers;
  for (Term term : node_.epilogue.terms) {
    for (int* argument : {&term.a, &term.b, &term.c}) {
      if (*argument >= 0) *argument = numbers[*argument];
    }
    if (term.fn != Fn::kResult) f.terms.push_back(term);
    numbers.push_back(term.fn == Fn::kResult ? result : f.last());
  }
  graph_.nodes.push_back(std::move(last));
}

}  // namespace tare::plan
