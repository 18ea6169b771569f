// Whether a decoder may be given several new tokens at once.
#pragma once

#include "graph/graph.h"

namespace tare::lower {

// Whether, with two new tokens and an empty cache, what follows from the shapes alone includes a
// mask that hides the second token from the first.
bool has_causal_mask(const Graph& decoder);

}  // namespace tare::lower
