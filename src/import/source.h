// A model's file that has been read, and can be put into a graph whole or used as a function.
#pragma once

#include "import/inputs.h"

namespace tare::lower {

using Named = std::map<std::string, Expr>;

class Source {
 public:
  virtual ~Source() = default;

  virtual std::vector<DeclaredInput> inputs() const = 0;
  virtual std::vector<std::string> outputs() const = 0;

  // Its inputs and outputs become the graph's.
  virtual void add_whole() = 0;
  // Outputs that need an input which is not given are empty.
  virtual Named call(const Named& inputs) = 0;
};

}  // namespace tare::lower
