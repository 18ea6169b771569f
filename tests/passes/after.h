// What the passes make of a network, once it is known to mean the same.
#pragma once

#include "passes/passes.h"
#include "support/harness.h"

namespace tare::test {

// Fails the test unless the results are the model's at every trial shape.
Graph after_passes(const Graph& model, const PassOptions& options = {},
                   double tolerance = kFp32Tolerance);

// The nodes that are not views: "Conv Pool".
std::string steps_of(const Graph& graph);
inline std::string steps_after(const Graph& model) { return steps_of(after_passes(model)); }

const Node& step(const Graph& graph, int number);

}  // namespace tare::test
