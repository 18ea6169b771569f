// The passes, on the bodies of loops and branches.
#pragma once

#include "passes/passes.h"

namespace tare {

// For a graph that has been through the passes itself. Each body's ports get the types that they
// have outside it. `finish` is then called on it.
void run_passes_on_bodies(Graph& graph, const PassOptions& options,
                          const std::function<void(Graph&)>& finish);

}  // namespace tare
