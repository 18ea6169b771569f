// Stripes of an extent E that is chosen at run time.
//
// A stripe has the positions [b, e) that it has at the top of the range, clipped to the tensor:
// [min(b, E), min(e, E)). So it is never larger than at the top, where memory is planned, and for a
// small input the later stripes are empty and their steps skipped. Every layer's window is put in
// that form again, which keeps the expressions from growing with the depth.
#pragma once

#include "graph/tiling.h"

namespace tare::plan {

Dim clip(int64_t position, const Dim& extent);
// Whether a bound is a constant, or one clipped to this extent.
bool is_fixed(const Dim& bound, const Dim& extent);
bool is_fixed(const Box& window, const Shape& shape);
bool is_void(const Box& window);  // empty at the top of the range

// A window of clipped bounds that holds `window` at every shape.
Box hull_of(const Box& window, const Shape& shape);

struct ClippedTile {
  // Its attributes and windows are right wherever the output's window is not empty. Elsewhere its
  // windows still lie within their hulls.
  NodeTile tile;
  std::vector<Box> hulls;  // of the inputs' windows, and then the operands'
};
std::optional<ClippedTile> tile_clipped(const Graph& graph, const Node& node, const Box& window);

}  // namespace tare::plan
