// Single layers, chosen to reach the corners of the GPU's kernels.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plan/lower/backend.h"
#include "support/net.h"

namespace tare::test {

// How the tensors that are not constant lie in memory.
enum class Lying : uint8_t {
  kRowMajor,      // dense
  kPaddedRows,    // row-major, with rows padded to 16 bytes
  kChannelsLast,  // with channels padded to 16 bytes
  kGroupsLast,    // dense, with axes 1 and 2 innermost
  kToChannelsLast,
  kFromChannelsLast,
  kSecondTransposed,  // as kPaddedRows, with the last two axes of the second input exchanged
};

struct Case {
  std::string name;
  Lying lying = Lying::kRowMajor;
  std::function<void(Net&)> define;  // adds one node, whose tensors are inputs and constants
  bool has_infinities = false;       // a few, of both signs, in its first input

  Net net() const;
  Problem problem(const Net& net) const;
};

Case one_input(std::string name, Lying lying, const Dims& dims, DataType type, const OpPtr& op);
void add_product_cases(std::vector<Case>& all);
void add_attention_cases(std::vector<Case>& all);
void add_recurrent_cases(std::vector<Case>& all);
void add_line_cases(std::vector<Case>& all);

const std::vector<Case>& cases();
const Case& find_case(std::string_view name);

}  // namespace tare::test
