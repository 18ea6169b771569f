// The types of a graph's inputs and outputs.
#pragma once

#include "passes/passes.h"

namespace tare::passes {

// What the options ask for, or else the type that it has.
DataType port_type(const Graph& graph, const Graph::Port& port, const PassOptions& options);

// A copy of `from` into `to`, a value of the same shape and any type.
Node cast_node(const Graph& graph, ValueId from, ValueId to, std::vector<std::string> sources);
// A new value like `like`, of another type.
ValueId add_twin(Graph& graph, ValueId like, DataType type);

}  // namespace tare::passes
