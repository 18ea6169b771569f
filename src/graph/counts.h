// Extents that the data decides.
#pragma once

#include "graph/graph.h"

namespace tare {

// What decides this dimension, if it is one of the graph's counted symbols.
inline const Graph::Count* count_of(const Graph& graph, const Dim::Parts& parts) {
  for (const Graph::Count& count : graph.counts) {
    if (parts.kind == Dim::Kind::kSymbol && parts.value == count.symbol) return &count;
  }
  return nullptr;
}

// Whether it depends on any of them.
inline bool depends_on_data(const Graph& graph, const Dim& dim) {
  if (dim.is_constant()) return false;
  const Dim::Parts parts = dim.parts();
  return count_of(graph, parts) != nullptr || depends_on_data(graph, parts.a) ||
         depends_on_data(graph, parts.b);
}

}  // namespace tare
