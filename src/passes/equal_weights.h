// Holding each weight once, however the model spells it.
#pragma once

#include <map>

#include "graph/graph.h"

namespace tare {

// Constants are stored by identity, so it is enough to make equal ones the same. One of these
// serves a graph and all of its bodies, after their other passes.
class EqualWeights {
 public:
  void share(Graph& graph);

 private:
  ConstantPtr first_equal(const ConstantPtr& constant);

  std::map<ConstantPtr, ConstantPtr> known_;
  std::map<std::string, std::vector<ConstantPtr>> by_sample_;
};

}  // namespace tare
