// What cannot bear half precision, and why.
#pragma once

#include <string_view>

#include "graph/graph.h"

namespace tare::passes {

// Each is a reason for reports, or empty.
struct Hazards {
  std::vector<std::string_view> values;    // by ValueId: it is to be stored in float32
  std::vector<std::string_view> products;  // by node: it is to multiply in float32
};

// `half` is float16 or bfloat16.
Hazards find_hazards(const Graph& graph, DataType half);

}  // namespace tare::passes
