// The builder's driver, on the graph behind a Network.
#pragma once

#include <string>

#include "graph/graph.h"
#include "tare/build.h"

namespace tare {

// Fails with the network's first error, if it has one.
const Graph& graph_of(const Network& network);

// Passes, tactics, plan, code, file.
Ledger build_engine(Graph graph, const std::string& path, const BuildOptions& options);

}  // namespace tare
