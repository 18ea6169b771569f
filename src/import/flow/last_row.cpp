#include "import/flow/last_row.h"

#include <algorithm>

#include "graph/ops/elementwise.h"
#include "graph/tiling.h"
#include "import/views.h"

namespace tare::lower {
namespace {

constexpr int kMostLayers = 8;  // after the product: a bias, a cap, casts and views

ValueId window_of(Composer& composer, ValueId id, const Box& window, int layers) {
  Graph& graph = composer.graph;
  if (window == whole(graph[id].shape)) return id;
  const auto writer = std::find_if(graph.nodes.rbegin(), graph.nodes.rend(), [&](const Node& node) {
    return node.outputs == std::vector{id};
  });
  const std::optional<NodeTile> tile =
      layers > 0 && writer != graph.nodes.rend() ? tile_node(graph, *writer, window) : std::nullopt;
  if (!tile)
    return graph.add({.op = ops::slice_of(window), .inputs = {id}, .sources = {composer.layer}});

  Node part = *writer;
  const bool is_light = part.op->is_view() || part.op->as<ops::Elementwise>() != nullptr;
  const int further = is_light ? layers - 1 : 0;
  part.op = tile->op;
  part.epilogue = tile->epilogue;
  for (size_t i = 0; i < part.inputs.size(); ++i) {
    part.inputs[i] = window_of(composer, part.inputs[i], tile->inputs[i], further);
  }
  for (size_t i = 0; i < part.operands.size(); ++i) {
    part.operands[i] = window_of(composer, part.operands[i], tile->operands[i], further);
  }
  return graph.add(std::move(part));
}

}  // namespace

Expr last_row(const Expr& x, int axis) {
  Box window = whole(x.shape());
  window[axis].begin = x[axis] - 1;
  return x.composer().value(window_of(x.composer(), x.id(), window, kMostLayers));
}

}  // namespace tare::lower
