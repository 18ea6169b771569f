// Layers that need all of a large tensor, taken apart into reductions and local layers, which
// stripes can pass through: norms, a softmax or an attention over a long axis, and circular
// padding.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace tare::plan {

// Nothing if there are no such layers. If it `may_fetch_rows`, large tables stay in the file.
std::optional<Graph> decompose(const Graph& graph, bool may_fetch_rows);

}  // namespace tare::plan
