// Rewrites of the graph that hold for every device.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tare {

struct PassOptions {
  // How inner float values and weights are stored. Unset: as the model has them.
  std::optional<DataType> precision = {};
  std::vector<std::string> keep_fp32 = {};
  std::map<std::string, DataType> io_types = {};
  std::optional<DataType> weight_type = {};
  // The device pads integer convolutions with any value, and prefers unsigned activations.
  bool fills_padding = false;
  // Given the fused graph in floats, puts Quantise and Dequantise around its products.
  std::function<void(Graph&)> quantise = {};
};

// Recognises attention, norms and GELU, folds scales into weights, fuses elementwise nodes into
// their producers, sets the types, and drops what no output needs.
void run_passes(Graph& graph, const PassOptions& options);

}  // namespace tare
