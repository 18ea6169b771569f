// Where a fused graph can hold its activations in eight bits, and making it do so.
#pragma once

#include <functional>

#include "graph/graph.h"
#include "tare/calibration.h"

namespace tare::quantise {

struct Policy {
  DataType type = DataType::kInt8;         // or float8
  bool fills_padding = false;              // as PassOptions has it
  std::function<bool(const Node&)> keeps;  // in floats, as the user asks
};

// Activations that share a scale.
struct Site {
  std::string name;
  std::vector<std::string> aliases;  // other tensors of the model that hold its values
  // If it is shared, these are stored as bytes for all their readers, and so is all that views,
  // concatenations, maxima and nearest resizes make of them. Otherwise this is one value, and only
  // the products get its bytes.
  std::vector<ValueId> values;
  bool is_shared = false;
  std::vector<size_t> products;  // the nodes that multiply its bytes
  bool is_unsigned = false;      // the graph shows that it cannot be negative
  bool takes_zero = false;       // a zero point costs nothing
  int channel_axis = -1;         // where its products can make up for a factor on each channel
  double share = 0;              // roughly, of the network's time
};

std::vector<Site> find_sites(const Graph& graph, const Policy& policy);

// For each site: its range, or nothing if it stays in floats.
using SiteRanges = std::vector<std::optional<TensorRange>>;
SiteRanges given_ranges(const std::vector<Site>& sites, const TensorRanges& ranges);

// Puts a Quantise and a Dequantise at each site that has a range, and rounds its products' weights.
void quantise_sites(Graph& graph, const std::vector<Site>& sites, const SiteRanges& ranges,
                    DataType type);

// Leaves the graph in floats, with a last input that has a number for each site: 1 rounds that
// site's values and weights as quantising would, and 0 does not.
void add_switches(Graph& graph, const std::vector<Site>& sites, const SiteRanges& ranges,
                  DataType type);

}  // namespace tare::quantise
