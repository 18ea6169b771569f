#include "plan/lower/assumption.h"

#include <algorithm>

#include "graph/ops/control.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"

namespace tare::plan {
namespace {

Dim substituted(const Dim& dim, int symbol, int64_t value) {
  const std::vector<int> used = dim.symbols();
  if (!std::binary_search(used.begin(), used.end(), symbol)) return dim;
  const Dim::Parts parts = dim.parts();
  const Dim a = substituted(parts.a, symbol, value);
  const Dim b = substituted(parts.b, symbol, value);
  switch (parts.kind) {
    case Dim::Kind::kAdd: return a + b;
    case Dim::Kind::kMultiply: return a * b;
    case Dim::Kind::kFloorDiv: return b == 0 ? b : floor_div(a, b);
    case Dim::Kind::kMin: return min(a, b);
    case Dim::Kind::kMax: return max(a, b);
    default: return value;
  }
}

}  // namespace

// Other operators' attributes keep the symbol. That decides no layout.
Graph assuming(Graph graph, int symbol, int64_t value) {
  const auto apply = [&](Dim& dim) { dim = substituted(dim, symbol, value); };
  const auto apply_inside = [&](ops::Body& body) {
    body = std::make_shared<const Graph>(assuming(*body, symbol, value));
  };
  for (Value& one : graph.values) std::for_each(one.shape.begin(), one.shape.end(), apply);
  for (Node& node : graph.nodes) {
    for (Term& term : node.epilogue.terms) apply(term.integer);
    const Shape& shape = graph[node.outputs[0]].shape;
    if (node.op->as<ops::Elementwise>() != nullptr) {
      node.op = make_op<ops::Elementwise>({shape});
    } else if (node.op->as<ops::Reshape>() != nullptr) {
      node.op = make_op<ops::Reshape>({shape});
    } else if (const auto* slice = node.op->as<ops::Slice>()) {
      ops::SliceAttributes cuts = slice->attributes();
      for (ops::Cut& cut : cuts.axes) {
        apply(cut.begin);
        apply(cut.size);
      }
      node.op = make_op<ops::Slice>(std::move(cuts));
    } else if (const auto* op = node.op->as<ops::Loop>()) {
      ops::LoopAttributes loop = op->attributes();
      apply_inside(loop.body);
      apply(loop.turns);
      std::for_each(loop.rows.begin(), loop.rows.end(), apply);
      node.op = make_op<ops::Loop>(std::move(loop));
    } else if (const auto* op = node.op->as<ops::Branch>()) {
      ops::BranchAttributes branch = op->attributes();
      std::for_each(branch.arms.begin(), branch.arms.end(), apply_inside);
      apply(branch.condition);
      node.op = make_op<ops::Branch>(std::move(branch));
    }
  }
  return graph;
}

}  // namespace tare::plan
