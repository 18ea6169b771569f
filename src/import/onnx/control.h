// If, Loop and Scan: the nodes that hold graphs.
#pragma once

#include "import/layer.h"
#include "import/onnx/model.h"

namespace tare::onnx {

// Imports a graph in the scope of the node that holds it, with these for its inputs.
using ImportBody = std::function<lower::Exprs(const Body&, const lower::Exprs&)>;

bool holds_graphs(const Node& node);
// `layer` has the node's inputs and its other attributes.
lower::Exprs lower_control(const Node& node, const lower::Layer& layer,
                           const std::map<std::string, int64_t>& bounds, const ImportBody& import);

}  // namespace tare::onnx
