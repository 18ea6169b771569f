// What the tactics that are matrix products share.
#pragma once

#include "cpu/tactics/tactics.h"
#include "graph/ops/sliding.h"

namespace tare::cpu {

struct ProductShape {
  double rows = 0;
  double columns = 0;
  double depth = 0;
  double copies = 1;
  bool gathers = false;  // the left matrix
  bool expands = false;  // the right one
  bool of_bytes = false;
};

double product_cycles(const ProductShape& shape);

// Of input 1, where it is a constant.
double weight_bytes(const Problem& problem);
bool can_pack(const Strided& weights);
CpuCall::Attribute weight_type_attribute(DataType type);

// What Window reads.
Attributes window_attributes(const std::vector<ops::Sliding>& axes);

}  // namespace tare::cpu
